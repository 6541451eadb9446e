//! Pillow's `ImageEnhance.Contrast`: a blend with the mean gray.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{MAX_FACTOR, blend_with_value, to_gray};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// With its factor: 1 changes nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Contrast(pub f32);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(factor,)| Contrast(factor).into())
}

impl Operator for Contrast {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.0.abs() < MAX_FACTOR)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::WHOLE }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let base = if image.channels() == 1 { mean(image.samples()) } else { mean(to_gray(&image).samples()) };
        blend_with_value(image.samples_mut(), base, self.0);
        image
    }
}

multiversion! {
    avx512 fn mean(values: &[u8]) -> u8 {
        let mut sum = 0;
        for chunk in values.chunks(1 << 20) {
            let mut part = 0;
            for &value in chunk {
                part += u32::from(value);
            }
            sum += u64::from(part);
        }
        (sum as f64 / values.len() as f64 + 0.5) as u8
    }
}
