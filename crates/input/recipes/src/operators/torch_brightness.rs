//! torchvision's `adjust_brightness` of a tensor: a blend with black.

use stoker_kernels::image::Image;

use super::torch_contrast::blend_with;
use super::torch_saturation::Blend;
use crate::arguments::Argument;
use crate::operator::{Call, Gray, Op, Operator, Properties};
use crate::sample::samples;
use crate::shape::Shape;

/// Of any number of channels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchBrightness(Blend);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    Blend::read(arguments).map(|blend| TorchBrightness(blend).into())
}

impl Operator for TorchBrightness {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        samples(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        blend_with(call.output.element, image.samples_mut(), 0.0, self.0);
        image
    }
}
