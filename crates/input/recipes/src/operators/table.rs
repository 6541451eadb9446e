//! Pillow's `point`, which is also how it inverts, posterizes and solarizes.

use stoker_kernels::image::Image;
use stoker_kernels::image::color::{Table, look_up};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Replaces every value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LookUp {
    table: Table,
    /// How many the input must have, if that matters.
    channels: Option<usize>,
}

impl LookUp {
    /// For gray or RGB.
    pub fn new(table: Table) -> Self {
        Self { table, channels: None }
    }
}

/// Takes 256 bytes for each channel.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (values,): (&[u8],) = parse(arguments)?;
    let table = match values.as_chunks::<256>() {
        (&[gray], []) => [gray; 3],
        (&[red, green, blue], []) => [red, green, blue],
        _ => return None,
    };
    Some(LookUp { table, channels: Some(values.len() / 256) }.into())
}

impl Operator for LookUp {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|input| self.channels.is_none_or(|channels| channels == input.channels))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT.gray_if_alike(&self.table)
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        look_up(&mut image, &self.table);
        image
    }

    fn table(&self) -> Option<Table> {
        Some(self.table)
    }
}
