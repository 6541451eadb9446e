//! `ImageOps.equalize`, with its default arguments.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{look_up, table_of};

use crate::arguments::Argument;
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Makes each channel's histogram about flat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Equalize;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    arguments.is_empty().then(|| Equalize.into())
}

impl Operator for Equalize {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::WHOLE }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let mut table = table_of(|value| value);
        for (plane, table) in image.planes().zip(&mut table) {
            let counts = histogram(plane);
            let brightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
            let step = (plane.len() - brightest) / 255;
            let mut below = step / 2;
            for (entry, count) in table.iter_mut().zip(counts) {
                *entry = below.checked_div(step).map_or(*entry, |level| level.min(255) as u8);
                below += count;
            }
        }
        look_up(&mut image, &table);
        image
    }
}

fn histogram(plane: &[u8]) -> [usize; 256] {
    // Neighbours are often equal, and increments of one counter wait for each other.
    let mut lanes = [[0u32; 256]; 4];
    for values in plane.chunks(4) {
        for (lane, &value) in lanes.iter_mut().zip(values) {
            lane[usize::from(value)] += 1;
        }
    }
    std::array::from_fn(|value| lanes.iter().map(|lane| lane[value] as usize).sum())
}
