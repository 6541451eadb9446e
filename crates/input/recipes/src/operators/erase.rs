//! torchvision's `erase`: overwrites a rectangle of a tensor.

use stoker_kernels::image::tensor::Layout;
use stoker_kernels::image::{Image, Rect};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// It takes any type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Erase {
    /// Where.
    pub rect: Rect,
    /// The bytes of planar elements: one for each channel, or one for each channel of each pixel.
    pub values: Vec<u8>,
}

impl Erase {
    /// Overwrites part of a tensor with these `bounds` and `channels`, whose elements have `size` bytes.
    pub fn overwrite(&self, bounds: Rect, channels: usize, size: usize, layout: Layout, out: &mut [u8]) {
        let rect = self.rect;
        let (channel_step, pixel_step) = match layout {
            Layout::Planar => (bounds.area(), 1),
            Layout::Interleaved => (1, channels),
        };
        let columns = rect.x * pixel_step * size..rect.right() * pixel_step * size;
        if self.values.len() == channels * size {
            let planes = out.chunks_mut(bounds.area() * pixel_step * size);
            for (plane, pixel) in planes.zip(self.values.chunks(pixel_step * size)) {
                let line = pixel.repeat(rect.width);
                let rows = plane.chunks_mut(bounds.width * pixel.len()).take(rect.bottom()).skip(rect.y);
                rows.for_each(|row| row[columns.clone()].copy_from_slice(&line));
            }
            return;
        }
        for (channel, values) in self.values.chunks(self.values.len() / channels).enumerate() {
            let mut values = values.chunks(size);
            for y in rect.y..rect.bottom() {
                let row = &mut out[(channel * channel_step + (y * bounds.width + rect.x) * pixel_step) * size..];
                for (element, value) in row.chunks_mut(pixel_step * size).take(rect.width).zip(&mut values) {
                    element[..size].copy_from_slice(value);
                }
            }
        }
    }
}

/// Takes the left, top, width and height, and the values.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (rect, values): ([u16; 4], &[u8]) = parse(arguments)?;
    let [x, y, width, height] = rect.map(usize::from);
    Some(Erase { rect: Rect { x, y, width, height }, values: values.to_vec() }.into())
}

impl Operator for Erase {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| self.rect.area() > 0 && input.bounds().contains(self.rect))?;
        let pixel = input.channels * input.element.size();
        [pixel, pixel * self.rect.area()].contains(&self.values.len()).then_some(input)
    }

    fn properties(&self) -> Properties {
        Properties { edits: true, ..Properties::WHOLE }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        self.edit(call.output, image.samples_mut());
        image
    }

    fn edit(&self, shape: Shape, bytes: &mut [u8]) {
        self.overwrite(shape.bounds(), shape.channels, shape.element.size(), shape.layout, bytes);
    }
}
