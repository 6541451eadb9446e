//! Where the decoder stands every few MCUs, so that a later decode can start near its region.

use super::bits::Stream;
use super::entropy::{Mark, Scan, coders};
use super::header::Header;
use super::huffman::Tables;
use crate::codec::{Unusual, require};

/// Marks at even steps through one file's scan.
pub struct Index {
    /// In MCUs.
    spacing: usize,
    marks: Vec<u8>,
}

impl Index {
    /// Steps over the whole scan, and makes as many marks as fit in `most_bytes`.
    pub fn build(bytes: &[u8], header: &Header, most_bytes: usize) -> Result<Self, Unusual> {
        require(!header.is_progressive(), Unusual("progressive JPEG"))?;
        let (tables, stream) = (Tables::shared(bytes, header), Stream::new(bytes, &header.scans[0]));
        let (coders, mut scan) = (coders(header, &tables), Scan::new(&stream));
        let count = (most_bytes / Mark::BYTES).clamp(1, header.mcus());
        let (spacing, mut marks) = (header.mcus().div_ceil(count), Vec::with_capacity(count * Mark::BYTES));
        for mcu in (0..header.mcus()).step_by(spacing) {
            scan.seek(&coders, mcu, None)?;
            marks.extend(scan.mark().ok_or(Unusual("very large JPEG"))?.0);
        }
        Ok(Self { spacing, marks })
    }

    /// What to store.
    pub fn as_bytes(&self) -> &[u8] {
        &self.marks
    }

    /// Takes back what was stored for this very file. Another's would give wrong pixels, though safely.
    pub fn from_bytes(marks: Vec<u8>, header: &Header) -> Option<Self> {
        let count = marks.len() / Mark::BYTES;
        // `build` chose the least spacing that gives this many.
        let spacing = header.mcus().div_ceil(count.max(1));
        (header.mcus().div_ceil(spacing) * Mark::BYTES == marks.len()).then_some(Self { spacing, marks })
    }

    /// The last mark that is not past `mcu`, and its own MCU.
    pub(super) fn before(&self, mcu: usize) -> Option<(usize, Mark)> {
        let number = mcu / self.spacing;
        self.marks.as_chunks().0.get(number).map(|&mark| (number * self.spacing, Mark(mark)))
    }
}
