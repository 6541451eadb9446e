//! Entries that hold a JPEG's index, for files whose pixels don't fit.
//!
//! For its size an index saves far more than pixels do, so pixels leave it some room, and then make way for it.

use std::sync::atomic::Ordering::Relaxed;

use stoker_kernels::codec::jpeg::{Header, Index};

use super::ledger::{BLOCK, Claimant};
use super::{Cache, Key, blob};

/// Indexes take this part of their files' size on disk.
const SHARE: u64 = 23;
/// A smaller file is skipped through about as fast as an index is read.
const SMALLEST_FILE: usize = 32 << 10;
/// A file whose share is under a block gets one when others have left this much of theirs unused.
const AMPLE: i64 = 8 * BLOCK as i64;

fn name(key: Key) -> u128 {
    !key.hash
}

impl Cache {
    /// The index of a `file` that was refused room for its pixels. If there is none, one is made for next time.
    pub fn index(&self, key: Key, file: &[u8], header: &Header) -> Option<Index> {
        let share = file.len() as u64 / SHARE;
        let unused = self.unused_share.fetch_add(share as i64, Relaxed);
        if file.len() < SMALLEST_FILE {
            return None;
        }
        let mut stored = Vec::new();
        let index = match self.read_blob(name(key), &mut stored) {
            true => Index::from_bytes(stored, header),
            false if share < BLOCK && unused < AMPLE => None,
            false => self.make_index(key, file, header, (share / BLOCK).max(1) * BLOCK),
        }?;
        self.unused_share.fetch_sub(blob::length(index.as_bytes()).next_multiple_of(BLOCK) as i64, Relaxed);
        Some(index)
    }

    fn make_index(&self, key: Key, file: &[u8], header: &Header, length: u64) -> Option<Index> {
        if !self.reserve(length, Claimant::Index) {
            self.is_crowded.store(!self.stopped.load(Relaxed), Relaxed);
            return None;
        }
        let index = Index::build(file, header, length as usize - blob::CHECKSUM_BYTES).ok();
        let used = index.as_ref().map_or(0, |index| blob::length(index.as_bytes()));
        if used.next_multiple_of(BLOCK) < length {
            self.ledger.release(length - used.next_multiple_of(BLOCK));
        }
        index.inspect(|index| self.fill_blob(name(key), index.as_bytes()))
    }
}
