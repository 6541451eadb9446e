//! torchvision's `adjust_contrast` of a tensor: a blend with the mean gray.

use stoker_kernels::image::Image;

use super::torch_gray::to_gray;
use super::torch_mean::mean;
use super::torch_saturation::Blend;
use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{for_samples, samples};
use crate::shape::Shape;

/// Of one channel or three.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchContrast(Blend);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    Blend::read(arguments).map(|blend| TorchContrast(blend).into())
}

impl Operator for TorchContrast {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        samples(inputs).filter(|input| matches!(input.channels, 1 | 3))
    }

    fn properties(&self) -> Properties {
        Properties::WHOLE
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        let element = call.output.element;
        let gray = (image.channels() == 3).then(|| to_gray(element, &image));
        let mean = mean(element, gray.as_ref().unwrap_or(&image).samples());
        blend_with(element, image.samples_mut(), mean, self.0);
        image
    }
}

for_samples! {
    pub(super) fn blend_with<S>(values: &mut [u8], base: f32, blend: Blend) {
        for value in S::all_mut(values) {
            *value = blend.of(*value, base);
        }
    }
}
