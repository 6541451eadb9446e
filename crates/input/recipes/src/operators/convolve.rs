//! Pillow's 3 by 3 `ImageFilter` kernels.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::MAX_FACTOR;
use stoker_kernels::image::convolve::three_by_three;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, Reach, gray_or_rgb};
use crate::shape::Shape;

/// A weighted sum of each pixel's neighbours. The outermost pixels are kept as they are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Convolve {
    /// The first three apply to the row below.
    pub weights: [f32; 9],
    /// What is added to each sum.
    pub offset: f32,
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (weights, divisor, offset): ([f32; 9], f32, _) = parse(arguments)?;
    Some(Convolve { weights: weights.map(|weight| weight / divisor), offset }.into())
}

impl Operator for Convolve {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.weights.iter().chain([&self.offset]).all(|value| value.abs() < MAX_FACTOR))
    }

    fn properties(&self) -> Properties {
        Properties { reach: Reach::Margin(1), gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, _: &Call) -> Image {
        three_by_three(&image, self.weights, self.offset)
    }
}
