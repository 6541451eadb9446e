//! What a Gaussian blur rounds, for checking that the installed torch adds in the same order.

use stoker_kernels::image::Image;

use super::gaussian_blur::GaussianBlur;
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::shape::{Element, Shape};

/// One row of floats: the sum at every `step`th pixel of a gray image.
#[derive(Debug, Clone, PartialEq)]
pub struct BlurSums {
    blur: GaussianBlur,
    step: usize,
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (width, weights, step): (_, _, usize) = parse(arguments)?;
    Some(BlurSums { blur: GaussianBlur::from_bytes(width, weights)?, step: step.max(1) }.into())
}

impl Operator for BlurSums {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = self.blur.output(inputs).filter(|input| input.channels == 1)?;
        Some(Shape { element: Element::F32, ..input.sized(input.bounds().area().div_ceil(self.step), 1) })
    }

    fn properties(&self) -> Properties {
        Properties::WHOLE
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let pixels: Vec<usize> = (0..image.area()).step_by(self.step).collect();
        let mut out = call.output.allocate(call.region);
        for (bytes, sum) in out.samples_mut().as_chunks_mut().0.iter_mut().zip(self.blur.sums(&image, &pixels)) {
            *bytes = sum.to_ne_bytes();
        }
        out
    }
}
