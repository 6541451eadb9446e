//! Cuts a tensor into the square patches that a vision-language model takes, one to a row.

use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::Layout;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// Patches come in square blocks, and both are in reading order. A row has each channel of its patch in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patches {
    /// Of a patch, in pixels.
    pub side: usize,
    /// The side of a block, in patches.
    pub block: usize,
    /// How often each channel is repeated, as if for the frames of a video.
    pub frames: usize,
}

/// Takes the fields, in their order.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (side, block, frames): (u8, u8, u8) = parse(arguments)?;
    let [side, block, frames] = [side, block, frames].map(usize::from);
    (side * block * frames > 0).then(|| Patches { side, block, frames }.into())
}

impl Operator for Patches {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let is_whole = |length: usize| length.is_multiple_of(self.side * self.block);
        let input =
            single(inputs).filter(|it| it.layout == Layout::Planar && is_whole(it.width) && is_whole(it.height))?;
        let area = self.side * self.side;
        Some(Shape { channels: 1, ..input.sized(input.channels * self.frames * area, input.bounds().area() / area) })
    }

    fn properties(&self) -> Properties {
        Properties::WHOLE
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        self.write(image, call, out.samples_mut());
        out
    }

    fn write(&self, image: Image, call: &Call, out: &mut [u8]) {
        let (side, block) = (self.side, self.block);
        let (run, across) = (side * call.output.element.size(), call.inputs[0].width / (side * block));
        for (index, row) in out.chunks_exact_mut(image.channels() * self.frames * side * run).enumerate() {
            let (outer, inner) = (index / (block * block), index % (block * block));
            let left = (outer % across * block + inner % block) * run;
            let top = (outer / across * block + inner / block) * side;
            for (channel, frames) in row.chunks_exact_mut(self.frames * side * run).enumerate() {
                let (first, repeats) = frames.split_at_mut(side * run);
                let lines = image.plane(channel)[top * image.width() + left..].chunks(image.width());
                first.chunks_exact_mut(run).zip(lines).for_each(|(to, from)| to.copy_from_slice(&from[..run]));
                repeats.chunks_exact_mut(side * run).for_each(|frame| frame.copy_from_slice(first));
            }
        }
    }
}
