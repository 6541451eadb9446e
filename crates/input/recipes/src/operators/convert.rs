//! Pillow's `convert`, from L, RGB or RGBA to L or RGB.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::to_gray;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// To this many channels. Alpha is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Convert(usize);

impl Convert {
    /// To one channel.
    pub const GRAY: Self = Self(1);
    /// To three.
    pub const RGB: Self = Self(3);
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(channels,)| Convert(channels).into())
}

impl Operator for Convert {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels())?;
        matches!((input.channels, self.0), (1 | 3 | 4, 1 | 3)).then_some(Shape { channels: self.0, ..input })
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Unchanged, is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        match (image.channels(), self.0) {
            (1, 3) => {
                let mut out = call.output.allocate(call.region);
                out.planes_mut().for_each(|plane| plane.copy_from_slice(image.samples()));
                out
            }
            (3 | 4, 1) => to_gray(&image),
            _ => {
                image.drop_alpha();
                image
            }
        }
    }
}
