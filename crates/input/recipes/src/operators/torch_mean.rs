//! torch's mean of a plane in single precision, on one thread. As an operator it is for checking that the installed
//! torch adds in the same order.

use stoker_kernels::image::Image;

use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{for_samples, samples};
use crate::shape::{Element, Shape};

/// The floats in one of torch's vectors.
const LANES: usize = 8;
/// It adds four vectors side by side.
const ROW: usize = 4 * LANES;

/// From one channel to one float.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TorchMean;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| TorchMean.into())
}

impl Operator for TorchMean {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = samples(inputs).filter(|input| input.channels == 1)?;
        Some(Shape { element: Element::F32, ..input.sized(1, 1) })
    }

    fn properties(&self) -> Properties {
        Properties::WHOLE
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        out.samples_mut().copy_from_slice(&mean(call.inputs[0].element, image.samples()).to_ne_bytes());
        out
    }
}

#[inline(always)]
fn add(sums: &mut [f32], terms: impl IntoIterator<Item = f32>) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

for_samples! {
    /// Rows are summed in blocks, and the blocks' sums in larger blocks, to four levels.
    pub(super) fn mean<S>(plane: &[u8]) -> f32 {
        let values = S::all(plane);
        let (rows, rest) = values.as_chunks::<ROW>();
        let bits = (rows.len().next_power_of_two().ilog2() / 4).max(4);
        let mut levels = [[0.0; ROW]; 4];
        for (index, block) in rows.chunks(1 << bits).enumerate() {
            let mut sums = [0.0; ROW];
            for row in block {
                add(&mut sums, row.iter().map(|value| value.load()));
            }
            levels[0] = sums;
            let full = if block.len() == 1 << bits { 1 + (index + 1).trailing_zeros() / bits } else { 0 };
            for level in 0..full.min(3) as usize {
                let lower = std::mem::take(&mut levels[level]);
                add(&mut levels[level + 1], lower);
            }
        }
        let [mut sums, upper @ ..] = levels;
        upper.into_iter().for_each(|level| add(&mut sums, level));
        let (first, others) = sums.split_at_mut(LANES);
        let (vectors, scalars) = rest.as_chunks::<LANES>();
        vectors.iter().for_each(|vector| add(first, vector.map(S::load)));
        others.chunks(LANES).for_each(|vector| add(first, vector.iter().copied()));
        let terms = scalars.iter().map(|value| value.load()).chain(first.iter().copied());
        terms.fold(0.0, |sum, term| sum + term) / values.len() as f32
    }
}
