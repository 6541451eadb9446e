//! torchvision's `autocontrast` of bytes.

use stoker_kernels::cpu::truncate;
use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::Argument;
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Stretches each channel to span 0 to 255, in single precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TorchAutocontrast;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| TorchAutocontrast.into())
}

impl Operator for TorchAutocontrast {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::WHOLE }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        image.planes_mut().for_each(stretch);
        image
    }
}

multiversion! {
    fn stretch(plane: &mut [u8]) {
        let (low, high) = plane.iter().fold((255, 0), |(low, high), &value| (value.min(low), value.max(high)));
        if high > low {
            let step = f32::from(high - low) * (1.0 / 255.0);
            plane.iter_mut().for_each(|value| *value = truncate(f32::from(*value - low) / step));
        }
    }
}
