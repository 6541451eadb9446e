//! Puts the channels of floats side by side. For bytes, a cast does that.

use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::Layout;

use crate::arguments::Argument;
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Float, Sample, floats};
use crate::shape::Shape;

/// From planar to interleaved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatInterleave;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| FloatInterleave.into())
}

impl Operator for FloatInterleave {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        floats(inputs).map(|input| Shape { layout: Layout::Interleaved, ..input })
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
        let (out, plane) = (Float::all_mut(out), |channel| Float::all(image.plane(channel)));
        if image.channels() == 3 {
            let values = plane(0).iter().zip(plane(1)).zip(plane(2));
            for (pixel, ((&red, &green), &blue)) in out.as_chunks_mut().0.iter_mut().zip(values) {
                *pixel = [red, green, blue];
            }
        } else {
            for channel in 0..image.channels() {
                let pixels = out.chunks_exact_mut(image.channels());
                pixels.zip(plane(channel)).for_each(|(pixel, &value)| pixel[channel] = value);
            }
        }
    }
}
