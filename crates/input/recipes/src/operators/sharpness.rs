//! Pillow's `ImageEnhance.Sharpness`: a blend with a smoothed copy.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{MAX_FACTOR, blend_with_plane};
use stoker_kernels::image::convolve::three_by_three;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, Reach, gray_or_rgb};
use crate::shape::Shape;

/// With its factor: 1 changes nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sharpness(pub f32);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(factor,)| Sharpness(factor).into())
}

impl Operator for Sharpness {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.0.abs() < MAX_FACTOR)
    }

    fn properties(&self) -> Properties {
        Properties { reach: Reach::Margin(1), gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let weights = [1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0, 1.0].map(|weight: f32| weight / 13.0);
        let smooth = three_by_three(&image, weights, 0.0);
        blend_with_plane(image.samples_mut(), smooth.samples(), self.0);
        image
    }
}
