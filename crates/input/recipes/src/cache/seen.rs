//! Remembers, roughly, what has been wanted before: a table of rows of 16-bit marks.
//!
//! All that is made from one file is marked in one row, so a sample takes one read and at most one write.

use std::fs::File;
use std::os::unix::fs::FileExt;

const ROW_MARKS: usize = 32;
/// A row starts with this many marks, latest first. Of those that they push out, a few stay in the rest, so that a data
/// set with more files than the table has marks is not forgotten altogether.
const RECENT: usize = 28;

type Row = [[u8; 2]; ROW_MARKS];

pub(super) struct Seen {
    file: File,
    start: u64,
    rows: u64,
}

impl Seen {
    /// The table is at the offset `start` of the `file`.
    pub fn new(file: File, start: u64, limit: u64) -> Self {
        Self { file, start, rows: Self::bytes_for(limit) / size_of::<Row>() as u64 }
    }

    /// The table grows with the cache's `limit`, and has many more marks than the cache has room for entries.
    pub fn bytes_for(limit: u64) -> u64 {
        // The default limit drifts with free memory, and a change of size forgets everything, so there are few sizes.
        match limit >> 20 {
            ..64 => 8 << 10,
            64..2048 => 2 << 20,
            _ => 32 << 20,
        }
    }

    pub fn marks(&self, origin: u128) -> Marks<'_> {
        let (mut row, offset) = (Row::default(), self.start + origin as u64 % self.rows * size_of::<Row>() as u64);
        let _ = self.file.read_exact_at(row.as_flattened_mut(), offset);
        Marks { file: &self.file, offset, row, is_changed: false }
    }
}

/// One row. It is written back when it is dropped.
pub(crate) struct Marks<'a> {
    file: &'a File,
    offset: u64,
    row: Row,
    is_changed: bool,
}

fn mark(hash: u128) -> [u8; 2] {
    ((hash >> 80) as u16).max(1).to_le_bytes()
}

impl Marks<'_> {
    pub fn has(&self, hash: u128) -> bool {
        self.row.contains(&mark(hash))
    }

    /// Marks something, and says whether it was marked already.
    pub fn note(&mut self, hash: u128) -> bool {
        let mark = mark(hash);
        let place = self.row.iter().position(|&other| other == mark);
        // A mark near the front is left there, which saves the write.
        if place.is_none_or(|place| place >= RECENT / 2) {
            let (last, lot) = (place.unwrap_or(RECENT).min(RECENT - 1), usize::from(mark[0]));
            if place.is_none() && lot % 8 == 0 {
                self.row[RECENT + lot / 8 % (ROW_MARKS - RECENT)] = self.row[last];
            }
            self.row[..=last].rotate_right(1);
            (self.row[0], self.is_changed) = (mark, true);
        }
        place.is_some()
    }
}

impl Drop for Marks<'_> {
    fn drop(&mut self) {
        if self.is_changed {
            let _ = self.file.write_all_at(self.row.as_flattened(), self.offset);
        }
    }
}
