//! torch's antialiased resize of floats: one pass across and one down.

use std::ops::Range;

use stoker_kernels::image::{Image, MAX_PIXELS, Rect};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Float, Sample, floats};
use crate::shape::Shape;

/// The rows that the pass across takes at once, and the columns that the pass down does.
const LANES: usize = 16;

/// Bilinear or bicubic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatResize {
    size: [usize; 2],
    is_cubic: bool,
    /// torch's compiler multiplies this many taps at a time and adds them singly, and fuses only those left over.
    /// With 0 it fuses all.
    group: usize,
}

/// An output's first input, among those that are given; its weights; and how many of them are not fused.
struct Taps {
    start: usize,
    weights: Vec<f32>,
    unfused: usize,
}

impl FloatResize {
    /// An output's centre in the input, and the pixels under the filter there.
    fn footprint(&self, index: usize, from: usize, to: usize) -> (f32, Range<usize>) {
        let scale = from as f32 / to as f32;
        let centre = (f64::from(scale) * (index as f64 + 0.5)) as f32;
        let support = scale.max(1.0) * if self.is_cubic { 2.0 } else { 1.0 };
        let [start, end] = [centre - support, centre + support].map(|at| (f64::from(at) + 0.5) as usize);
        (centre, start..end.min(from).min(start + 2 * support.ceil() as usize + 1))
    }

    fn filter(&self, x: f32) -> f32 {
        match self.is_cubic {
            false if x < 1.0 => 1.0 - x,
            true if x < 1.0 => (x.mul_add(1.5, -2.5) * x).mul_add(x, 1.0),
            true if x < 2.0 => x.mul_add(-0.5, 2.5).mul_add(x, -4.0).mul_add(x, 2.0),
            _ => 0.0,
        }
    }

    fn reads(&self, outputs: Range<usize>, from: usize, to: usize) -> Range<usize> {
        if from == to {
            return outputs;
        }
        self.footprint(outputs.start, from, to).1.start..self.footprint(outputs.end - 1, from, to).1.end
    }

    /// `None` if the axis keeps its length.
    fn taps(&self, outputs: Range<usize>, from: usize, to: usize) -> Option<Vec<Taps>> {
        let origin = self.reads(outputs.clone(), from, to).start;
        let shrink = f64::from((1.0 / f64::from((from as f32 / to as f32).max(1.0))) as f32);
        let taps = |index| {
            let (centre, inputs) = self.footprint(index, from, to);
            let distance = |x: usize| (((f64::from(x as f32 - centre) + 0.5) * shrink) as f32).abs();
            let mut weights = Vec::from_iter(inputs.clone().map(|x| self.filter(distance(x))));
            let sum: f32 = weights.iter().sum();
            weights.iter_mut().for_each(|weight| *weight /= sum);
            let unfused = 1 + (weights.len() - 1).checked_div(self.group).unwrap_or(0) * self.group;
            Taps { start: inputs.start - origin, weights, unfused }
        };
        (from != to).then(|| outputs.map(taps).collect())
    }
}

/// Takes the size, whether it is bicubic, and the taps in a group.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (size, is_cubic, group): ([u16; 2], _, _) = parse(arguments)?;
    Some(FloatResize { size: size.map(usize::from), is_cubic, group }.into())
}

impl Operator for FloatResize {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = floats(inputs).filter(|input| input.height * self.size[0] <= MAX_PIXELS)?;
        Some(input.sized(self.size[0], self.size[1]))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let across = self.reads(region.x..region.right(), inputs[0].width, self.size[0]);
        let down = self.reads(region.y..region.bottom(), inputs[0].height, self.size[1]);
        Rect { x: across.start, y: down.start, width: across.len(), height: down.len() }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        let (region, input) = (call.region, call.inputs[0]);
        if let Some(taps) = self.taps(region.x..region.right(), input.width, self.size[0]) {
            image = across(&image, &taps);
        }
        if let Some(taps) = self.taps(region.y..region.bottom(), input.height, self.size[1]) {
            image = down(&image, &taps);
        }
        image
    }
}

impl Taps {
    /// Sums several outputs side by side. `values` gives their inputs at a position.
    #[inline(always)]
    fn sum<const COUNT: usize>(&self, values: impl Fn(usize) -> [f32; COUNT]) -> [f32; COUNT] {
        let mut sums = values(self.start);
        sums.iter_mut().for_each(|sum| *sum *= self.weights[0]);
        for (tap, &weight) in self.weights.iter().enumerate().skip(1) {
            let terms = sums.iter_mut().zip(values(self.start + tap));
            if tap < self.unfused {
                terms.for_each(|(sum, value)| *sum += value * weight);
            } else {
                terms.for_each(|(sum, value)| *sum = value.mul_add(weight, *sum));
            }
        }
        sums
    }
}

multiversion! {
    /// A block of rows is turned on its side, so that each tap is a whole vector.
    fn across(image: &Image, taps: &[Taps]) -> Image {
        let width = image.width() / size_of::<Float>();
        let mut out = Image::new(taps.len() * size_of::<Float>(), image.height(), image.channels());
        let (mut columns, mut sums) = (vec![[0.0; LANES]; width], vec![[0.0; LANES]; taps.len()]);
        let blocks = Float::all_mut(out.samples_mut()).chunks_mut(LANES * taps.len());
        for (from, to) in Float::all(image.samples()).chunks(LANES * width).zip(blocks) {
            for (lane, row) in from.chunks_exact(width).take(LANES).enumerate() {
                columns.iter_mut().zip(row).for_each(|(column, value)| column[lane] = value.load());
            }
            for (sums, taps) in sums.iter_mut().zip(taps) {
                *sums = taps.sum(|x| columns[x]);
            }
            for (lane, row) in to.chunks_exact_mut(taps.len()).take(LANES).enumerate() {
                row.iter_mut().zip(&sums).for_each(|(out, sums)| *out = Float::store(sums[lane]));
            }
        }
        out
    }
}

multiversion! {
    fn down(image: &Image, taps: &[Taps]) -> Image {
        let width = image.width() / size_of::<Float>();
        let mut out = Image::new(image.width(), taps.len(), image.channels());
        for (from, to) in image.planes().map(Float::all).zip(out.planes_mut().map(Float::all_mut)) {
            for (row, taps) in to.chunks_exact_mut(width).zip(taps) {
                let (blocks, rest) = row.as_chunks_mut::<LANES>();
                for (index, block) in blocks.iter_mut().enumerate() {
                    let sums = taps.sum::<LANES>(|y| {
                        let values = &from[y * width + index * LANES..][..LANES];
                        std::array::from_fn(|lane| values[lane].load())
                    });
                    block.iter_mut().zip(sums).for_each(|(out, sum)| *out = Float::store(sum));
                }
                for (x, out) in (width - rest.len()..).zip(rest) {
                    *out = Float::store(taps.sum(|y| [from[y * width + x].load()])[0]);
                }
            }
        }
        out
    }
}
