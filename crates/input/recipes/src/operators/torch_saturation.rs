//! torchvision's `adjust_saturation` of a tensor: a blend with each pixel's gray.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::MAX_FACTOR;

use super::torch_gray::gray;
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Sample, for_samples, samples};
use crate::shape::Shape;

/// The weights of a value and of what it is blended with. Python finds the second in double precision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Blend(f32, f32);

impl Blend {
    /// Takes the first weight.
    pub(super) fn read(arguments: &[Argument]) -> Option<Self> {
        let (factor,): (f64,) = parse(arguments)?;
        (0.0..f64::from(MAX_FACTOR)).contains(&factor).then_some(Self(factor.abs() as f32, (1.0 - factor) as f32))
    }

    #[inline(always)]
    pub(super) fn of<S: Sample>(self, value: S, base: f32) -> S {
        S::clamped(base.mul_add(self.1, value.load() * self.0))
    }
}

/// Of three channels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchSaturation(Blend);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    Blend::read(arguments).map(|blend| TorchSaturation(blend).into())
}

impl Operator for TorchSaturation {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        samples(inputs).filter(|input| input.channels == 3)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        saturate(call.output.element, &mut image, self.0);
        image
    }
}

for_samples! {
    fn saturate<S>(image: &mut Image, blend: Blend) {
        let [red, green, blue] = S::rgb(image);
        for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
            let gray = gray(*red, *green, *blue);
            (*red, *green, *blue) = (blend.of(*red, gray), blend.of(*green, gray), blend.of(*blue, gray));
        }
    }
}
