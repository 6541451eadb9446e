//! torchvision's `center_crop`.

use stoker_kernels::image::{Image, Rect};

use super::crop::Crop;
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// To this width and height. An image that is smaller is padded with zeros.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CenterCrop(pub usize, pub usize);

impl CenterCrop {
    fn crop(self, input: Shape) -> Crop {
        let start = |length: usize, kept: usize| match length.checked_sub(kept) {
            Some(lost) => (lost as f64 / 2.0).round_ties_even() as isize,
            None => -((kept - length) as isize / 2),
        };
        Crop { corner: (start(input.width, self.0), start(input.height, self.1)), size: (self.0, self.1), fill: [0; 3] }
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|([width, height],): ([usize; 2],)| CenterCrop(width, height).into())
}

impl Operator for CenterCrop {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        self.crop(single(inputs)?).output(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, is_cheap: true, ..Properties::EXACT }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], index: usize) -> Rect {
        self.crop(inputs[0]).needs(region, inputs, index)
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        self.crop(call.inputs[0]).compute(image, call)
    }
}
