//! From planes to an array of rows, columns and channels, as NumPy and OpenCV hold an image.

use stoker_kernels::image::Image;
use stoker_kernels::image::interleave::merge;
use stoker_kernels::image::tensor::Layout;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// For each byte of an output pixel, the channel of the input that it copies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interleave(pub Vec<usize>);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(order,)| Interleave(order).into())
}

impl Operator for Interleave {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels())?;
        let output = Shape { channels: self.0.len(), layout: Layout::Interleaved, ..input };
        self.0.iter().all(|&channel| channel < input.channels).then_some(output)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Widened, is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        self.write(image, call, out.samples_mut());
        out
    }

    fn write(&self, image: Image, _: &Call, out: &mut [u8]) {
        merge(&Vec::from_iter(self.0.iter().map(|&channel| image.plane(channel.min(image.channels() - 1)))), out);
    }
}
