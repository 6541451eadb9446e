//! `ImageOps.autocontrast`, with its default arguments.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{look_up, table_of};

use crate::arguments::Argument;
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Stretches each channel to span 0 to 255.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Autocontrast;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| Autocontrast.into())
}

impl Operator for Autocontrast {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::WHOLE }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let mut table = table_of(|value| value);
        for (plane, table) in image.planes().zip(&mut table) {
            let (low, high) = plane.iter().fold((255, 0), |(low, high), &value| (value.min(low), value.max(high)));
            if high > low {
                let scale = 255.0 / f64::from(high - low);
                *table = table.map(|value| (f64::from(value) * scale - f64::from(low) * scale) as u8);
            }
        }
        look_up(&mut image, &table);
        image
    }
}
