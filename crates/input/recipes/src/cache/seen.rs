//! Remembers, roughly, which files have been decoded before: a table of 16-bit marks, where the latest wins.

use std::fs::File;
use std::os::unix::fs::FileExt;

pub(super) struct Seen {
    file: File,
    start: u64,
    slots: u64,
}

impl Seen {
    /// The table is at the offset `start` of the `file`.
    pub fn new(file: File, start: u64, limit: u64) -> Self {
        Self { file, start, slots: Self::bytes_for(limit) / 2 }
    }

    /// The table grows with the cache's `limit`, and has many more slots than the cache has room for entries.
    pub fn bytes_for(limit: u64) -> u64 {
        // The default limit drifts with free memory, and a change of size forgets everything, so there are few sizes.
        match limit >> 20 {
            ..64 => 8 << 10,
            64..2048 => 2 << 20,
            _ => 32 << 20,
        }
    }

    /// Marks a file, and says whether it was marked already.
    pub fn note(&self, hash: u128) -> bool {
        let (offset, mark) = (self.start + 2 * (hash as u64 % self.slots), ((hash >> 64) as u16).max(1).to_le_bytes());
        let mut stored = [0; 2];
        let seen = self.file.read_exact_at(&mut stored, offset).is_ok() && stored == mark;
        if !seen {
            let _ = self.file.write_all_at(&mark, offset);
        }
        seen
    }
}
