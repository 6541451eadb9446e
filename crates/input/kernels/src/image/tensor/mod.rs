//! Writes an image as a tensor. All the arithmetic of to-tensor and normalize is in a table of finished elements.

#[cfg(target_arch = "x86_64")]
mod formula;

use super::Image;
use super::interleave::merge;
use super::look_up::expand;
#[cfg(target_arch = "x86_64")]
use crate::cpu;

/// The element that each value of each channel becomes, as raw bytes.
#[derive(Debug, Clone, PartialEq)]
pub struct Elements {
    size: usize,
    bytes: Vec<u8>,
    #[cfg(target_arch = "x86_64")]
    formulas: Vec<Option<formula::Formula>>,
}

impl Elements {
    /// `None` unless `bytes` has 256 elements of `size` 1, 2, 4 or 8 for each of one or more channels.
    pub fn new(size: usize, bytes: Vec<u8>) -> Option<Self> {
        (matches!(size, 1 | 2 | 4 | 8) && !bytes.is_empty() && bytes.len().is_multiple_of(256 * size))
            .then(|| Self::of(size, bytes))
    }

    fn of(size: usize, bytes: Vec<u8>) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            formulas: if size == 4 {
                bytes.as_chunks().0.as_chunks().0.iter().map(formula::Formula::fit).collect()
            } else {
                Vec::new()
            },
            size,
            bytes,
        }
    }

    /// The bytes in an element.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Its tables, one after another.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many channels it has tables for.
    pub fn channels(&self) -> usize {
        self.bytes.len() / self.size / 256
    }

    /// Fills `out` with the elements of some `values` of one channel.
    pub fn write_row(&self, channel: usize, values: &[u8], out: &mut [u8]) {
        fn row<const SIZE: usize>(table: &[u8], values: &[u8], out: &mut [u8]) {
            expand(values, &table.as_chunks::<SIZE>().0.as_chunks().0[0], out.as_chunks_mut().0);
        }
        let table = &self.bytes[channel * 256 * self.size..];
        [row::<1>, row::<2>, row::<4>, row::<8>][self.size.ilog2() as usize](table, values, out);
    }

    /// The elements that `table` and then `self` give.
    pub fn after(&self, table: &super::color::Table) -> Self {
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for (elements, table) in self.bytes.chunks(256 * self.size).zip(table) {
            for &value in table {
                bytes.extend_from_slice(&elements[usize::from(value) * self.size..][..self.size]);
            }
        }
        Self::of(self.size, bytes)
    }
}

/// The order of a tensor's elements in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Channel, row, column.
    Planar,
    /// Row, column, channel.
    Interleaved,
}

/// Fills `out` exactly. A gray image fills every channel of `elements`.
pub fn write(image: &Image, elements: &Elements, layout: Layout, out: &mut [u8]) {
    assert_eq!(out.len(), image.area() * elements.channels() * elements.size);
    match elements.size {
        1 => write_as::<1>(image, elements, layout, out),
        2 => write_as::<2>(image, elements, layout, out),
        4 => write_as::<4>(image, elements, layout, out),
        _ => write_as::<8>(image, elements, layout, out),
    }
}

fn write_as<const SIZE: usize>(image: &Image, elements: &Elements, layout: Layout, out: &mut [u8]) {
    let out = out.as_chunks_mut::<SIZE>().0;
    let tables = elements.bytes.as_chunks::<SIZE>().0.as_chunks::<256>().0;
    let is_unchanged =
        |table: &[[u8; SIZE]; 256]| SIZE == 1 && (0..=255).zip(table).all(|(value, element)| element[0] == value);
    let plane = |channel: usize| image.plane(channel.min(image.channels() - 1));
    if layout == Layout::Interleaved && tables.iter().all(is_unchanged) {
        return merge(&Vec::from_iter((0..tables.len()).map(plane)), out.as_flattened_mut());
    }
    if layout == Layout::Interleaved && image.channels() == 3 {
        let values = image.plane(0).iter().zip(image.plane(1)).zip(image.plane(2));
        for (pixel, ((&red, &green), &blue)) in out.as_chunks_mut().0.iter_mut().zip(values) {
            *pixel = [tables[0][usize::from(red)], tables[1][usize::from(green)], tables[2][usize::from(blue)]];
        }
        return;
    }
    for (channel, table) in tables.iter().enumerate() {
        let plane = plane(channel);
        if layout == Layout::Interleaved && tables.len() == 3 {
            for (pixel, &value) in out.as_chunks_mut::<3>().0.iter_mut().zip(plane) {
                pixel[channel] = table[usize::from(value)];
            }
            continue;
        }
        if layout == Layout::Interleaved && tables.len() > 1 {
            for (pixel, &value) in out.chunks_exact_mut(tables.len()).zip(plane) {
                pixel[channel] = table[usize::from(value)];
            }
            continue;
        }
        let out = &mut out[channel * plane.len()..][..plane.len()];
        if is_unchanged(table) {
            out.as_flattened_mut().copy_from_slice(plane);
            continue;
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(Some(formula)) = elements.formulas.get(channel).filter(|_| cpu::avx2() && !cpu::avx512()) {
            // SAFETY: AVX2 and FMA are present.
            unsafe { formula.write(plane, out.as_flattened_mut().as_chunks_mut().0) };
            continue;
        }
        expand(plane, table, out);
    }
}
