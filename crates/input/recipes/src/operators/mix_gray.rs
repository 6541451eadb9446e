//! Gray as a decoder mixes it, with its own weights and rounding.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::mix_gray;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// Weighs the first three channels. Any more are ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MixGray {
    /// In 65536ths, which they sum to.
    pub weights: [u16; 3],
    /// What is added before the fraction is dropped.
    pub bias: u16,
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(weights, bias)| MixGray { weights, bias }.into())
}

impl Operator for MixGray {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels() && input.channels >= 3)?;
        (self.weights.map(u32::from).iter().sum::<u32>() == 1 << 16).then_some(Shape { channels: 1, ..input })
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, image: Image, _: &Call) -> Image {
        mix_gray(&image, self.weights, self.bias)
    }
}
