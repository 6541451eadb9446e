//! Pillow's `ImageEnhance.Color`: a blend with each pixel's gray.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{MAX_FACTOR, blend_with_plane, to_gray};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// With its factor: 1 changes nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Saturation(pub f32);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(factor,)| Saturation(factor).into())
}

impl Operator for Saturation {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.0.abs() < MAX_FACTOR)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Unchanged, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        if image.channels() == 3 {
            let gray = to_gray(&image);
            image.planes_mut().for_each(|plane| blend_with_plane(plane, gray.samples(), self.0));
        }
        image
    }
}
