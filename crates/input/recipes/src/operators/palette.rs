//! From indexes to the colours that they stand for.

use stoker_kernels::image::Image;
use stoker_kernels::image::look_up::expand;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// A table for each channel of the output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Palette(pub Vec<[[u8; 1]; 256]>);

/// Takes the colours one after another, and how many channels each has. Indexes beyond them are black.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (colors, channels): (&[u8], u8) = parse(arguments)?;
    let value = |index: usize, channel| colors.get(index * usize::from(channels) + channel).copied().unwrap_or(0);
    let tables = (0..channels.into()).map(|channel| std::array::from_fn(|index| [value(index, channel)]));
    Some(Palette(tables.collect()).into())
}

impl Operator for Palette {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.is_pixels() && input.channels == 1)?;
        Some(Shape { channels: self.0.len(), ..input })
    }

    fn properties(&self) -> Properties {
        Properties { is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        for (plane, table) in out.planes_mut().zip(&self.0) {
            expand(image.samples(), table, plane.as_chunks_mut().0);
        }
        out
    }
}
