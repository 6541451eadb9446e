//! torchvision's `rgb_to_grayscale` of a tensor.

use stoker_kernels::image::Image;

use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Sample, for_samples, samples};
use crate::shape::Shape;

/// From three channels to one. Its weights sum to less than 1, so it changes even a gray image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TorchGray;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| TorchGray.into())
}

impl Operator for TorchGray {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        samples(inputs).filter(|input| input.channels == 3).map(|input| Shape { channels: 1, ..input })
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        to_gray(call.output.element, &image)
    }
}

/// One pixel's gray, which for bytes is a whole number.
#[inline(always)]
pub(super) fn gray<S: Sample>(red: S, green: S, blue: S) -> f32 {
    let gray = blue.load().mul_add(0.114, green.load().mul_add(0.587, red.load() * 0.2989));
    if S::IS_BYTE { gray.floor() } else { gray }
}

for_samples! {
    pub(super) fn to_gray<S>(image: &Image) -> Image {
        let mut out = Image::new(image.width(), image.height(), 1);
        let [red, green, blue] = [0, 1, 2].map(|channel| S::all(image.plane(channel)));
        for (((out, &red), &green), &blue) in S::all_mut(out.samples_mut()).iter_mut().zip(red).zip(green).zip(blue) {
            *out = S::store(gray(red, green, blue));
        }
        out
    }
}
