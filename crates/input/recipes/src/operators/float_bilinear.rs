//! torch's bilinear resize of floats without antialiasing, in the kernel that one thread uses for three channels.

use stoker_kernels::image::{Image, Rect};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Float, Sample, floats};
use crate::shape::Shape;

/// With its width and height.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatBilinear([usize; 2]);

/// The two inputs of an output along an axis that goes from `from` pixels to `to`, and the weight of the second.
fn neighbours(index: usize, from: usize, to: usize) -> ([usize; 2], f32) {
    if from == to {
        return ([index; 2], 0.0);
    }
    let at = (index as f32 + 0.5).mul_add(from as f32 / to as f32, -0.5).max(0.0);
    let first = (at as usize).min(from - 1);
    ([first, (first + 1).min(from - 1)], (at - first as f32).min(1.0))
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(size,): ([u16; 2],)| FloatBilinear(size.map(usize::from)).into())
}

impl Operator for FloatBilinear {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        floats(inputs).map(|input| input.sized(self.0[0], self.0[1]))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let [[x, _], [_, right]] = [region.x, region.right() - 1].map(|x| neighbours(x, inputs[0].width, self.0[0]).0);
        let [[y, _], [_, bottom]] =
            [region.y, region.bottom() - 1].map(|y| neighbours(y, inputs[0].height, self.0[1]).0);
        Rect { x, y, width: right + 1 - x, height: bottom + 1 - y }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let (region, input, given) = (call.region, call.inputs[0], self.needs(call.region, call.inputs, 0));
        let (columns, east): (Vec<_>, Vec<_>) = (region.x..region.right())
            .map(|x| neighbours(x, input.width, self.0[0]))
            .map(|(pair, weight)| (pair.map(|x| x - given.x), weight))
            .unzip();
        let mut out = call.output.allocate(region);
        // The left and right inputs of each output, from the latest even row and the latest odd one.
        let mut lines = [(); 2].map(|()| (None, [(); 2].map(|()| vec![0.0; region.width])));
        for channel in 0..input.channels {
            for y in 0..region.height {
                let (rows, south) = neighbours(region.y + y, input.height, self.0[1]);
                for row in rows {
                    let (held, [left, right]) = &mut lines[row % 2];
                    if held.replace((channel, row)) != Some((channel, row)) {
                        let values = Float::all(image.row(channel, row - given.y));
                        for ((left, right), pair) in left.iter_mut().zip(right).zip(&columns) {
                            (*left, *right) = (values[pair[0]].load(), values[pair[1]].load());
                        }
                    }
                }
                let [upper, lower] = rows.map(|row| &lines[row % 2].1);
                weigh([&upper[0], &upper[1], &lower[0], &lower[1]], &east, south, out.row_mut(channel, y));
            }
        }
        out
    }
}

multiversion! {
    fn weigh(corners: [&[f32]; 4], east: &[f32], south: f32, out: &mut [u8]) {
        let [first, second, third, fourth] = corners.map(|values| &values[..east.len()]);
        let out = &mut Float::all_mut(out)[..east.len()];
        for x in 0..east.len() {
            let (east, west, north) = (east[x], 1.0 - east[x], 1.0 - south);
            let upper = first[x].mul_add(north * west, second[x] * (north * east));
            out[x] = Float::store(fourth[x].mul_add(south * east, third[x].mul_add(south * west, upper)));
        }
    }
}
