//! Pillow's `ImageEnhance.Brightness`: a blend with black.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{MAX_FACTOR, Table, blend, blend_with_value, table_of};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// With its factor: 1 changes nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Brightness(pub f32);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(factor,)| Brightness(factor).into())
}

impl Operator for Brightness {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.0.abs() < MAX_FACTOR)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        blend_with_value(image.samples_mut(), 0, self.0);
        image
    }

    fn table(&self) -> Option<Table> {
        Some(table_of(|value| blend(0, value, self.0)))
    }
}
