//! torch's `nearest` and `nearest-exact` resizes.

use stoker_kernels::image::{Image, Rect};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties};
use crate::sample::{for_samples, samples};
use crate::shape::Shape;

/// Of bytes or floats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TorchNearest {
    size: [usize; 2],
    /// Whether an output shows what lies under its centre, and not under its corner.
    is_exact: bool,
}

impl TorchNearest {
    /// The input that output `index` shows, along an axis that goes from `from` pixels to `to`.
    fn source(&self, index: usize, from: usize, to: usize) -> usize {
        let at = index as f32 + if self.is_exact { 0.5 } else { 0.0 };
        ((at * (from as f32 / to as f32)) as usize).min(from - 1)
    }

    /// torch's kernels find a centre in three ways, and it picks one by the layout and the number of threads.
    fn is_certain(&self, from: usize, to: usize) -> bool {
        let scale = from as f32 / to as f32;
        let agree = |index: usize| {
            let at = index as f32 + 0.5;
            let source = |shifted: f32| ((shifted.max(0.0) + 0.5) as usize).min(from - 1);
            [source(at * scale - 0.5), source(at.mul_add(scale, -0.5))] == [self.source(index, from, to); 2]
        };
        !self.is_exact || (0..to).all(agree)
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (size, is_exact): ([u16; 2], _) = parse(arguments)?;
    Some(TorchNearest { size: size.map(usize::from), is_exact }.into())
}

impl Operator for TorchNearest {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let (input, [width, height]) = (samples(inputs)?, self.size);
        (self.is_certain(input.width, width) && self.is_certain(input.height, height))
            .then(|| input.sized(width, height))
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::EXACT }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let [x, right] = [region.x, region.right() - 1].map(|x| self.source(x, inputs[0].width, self.size[0]));
        let [y, bottom] = [region.y, region.bottom() - 1].map(|y| self.source(y, inputs[0].height, self.size[1]));
        Rect { x, y, width: right + 1 - x, height: bottom + 1 - y }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let (region, input, given) = (call.region, call.inputs[0], self.needs(call.region, call.inputs, 0));
        let columns = (region.x..region.right()).map(|x| self.source(x, input.width, self.size[0]) - given.x);
        let rows = (region.y..region.bottom()).map(|y| self.source(y, input.height, self.size[1]) - given.y);
        let mut out = call.output.allocate(region);
        gather(input.element, &image, &Vec::from_iter(columns), &Vec::from_iter(rows), &mut out);
        out
    }
}

for_samples! {
    fn gather<S>(image: &Image, columns: &[usize], rows: &[usize], out: &mut Image) {
        let width = out.width();
        for (channel, plane) in out.planes_mut().enumerate() {
            for (y, &source) in rows.iter().enumerate() {
                if y > 0 && rows[y - 1] == source {
                    plane.copy_within((y - 1) * width..y * width, y * width);
                } else {
                    let (from, to) = (S::all(image.row(channel, source)), S::all_mut(&mut plane[y * width..]));
                    to.iter_mut().zip(columns).for_each(|(out, &x)| *out = from[x]);
                }
            }
        }
    }
}
