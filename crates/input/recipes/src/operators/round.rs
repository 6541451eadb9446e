//! From floats back to bytes, as torchvision's first version ends a resize.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Byte, Float, Sample, floats};
use crate::shape::{Element, Shape};

/// Ties go to the even byte, and values out of range are clamped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Round;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| Round.into())
}

impl Operator for Round {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        floats(inputs).map(|input| Shape { element: Element::U8, ..input })
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        round(Float::all(image.samples()), Byte::all_mut(out.samples_mut()));
        out
    }
}

multiversion! {
    fn round(values: &[Float], out: &mut [Byte]) {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = Byte::rounded(value.load()));
    }
}
