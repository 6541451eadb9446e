//! Colour as Pillow stores it, so that giving it to Pillow is a plain copy.

use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::Layout;

use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// From RGB or RGBA to four interleaved bytes. The fourth of RGB is 255.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PillowPixels;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| PillowPixels.into())
}

impl Operator for PillowPixels {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels() && matches!(input.channels, 3 | 4))?;
        Some(Shape { channels: 4, layout: Layout::Interleaved, ..input })
    }

    fn properties(&self) -> Properties {
        Properties { is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        self.write(image, call, out.samples_mut());
        out
    }

    fn write(&self, image: Image, _: &Call, out: &mut [u8]) {
        image.write_interleaved(4, out);
    }
}
