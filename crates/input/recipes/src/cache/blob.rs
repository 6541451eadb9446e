//! Entries that are not pixels: any bytes, and then their checksum. The caller's hash names them.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use twox_hash::XxHash3_64;

use super::Cache;
use super::ledger::Claimant;

pub(super) const CHECKSUM_BYTES: usize = 8;

pub(super) fn length(bytes: &[u8]) -> u64 {
    (bytes.len() + CHECKSUM_BYTES) as u64
}

fn checksum(hash: u128, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (XxHash3_64::oneshot(bytes) ^ hash as u64).to_le_bytes()
}

impl Cache {
    /// Reads an entry into `bytes`, and says whether there was a sound one.
    pub fn read_blob(&self, hash: u128, bytes: &mut Vec<u8>) -> bool {
        let read = |file: &File, span: Range<u64>| {
            bytes.resize((span.end - span.start) as usize, 0);
            file.read_exact_at(bytes, span.start)?;
            let (contents, stored) = bytes.split_last_chunk().ok_or(io::ErrorKind::InvalidData)?;
            let length = (*stored == checksum(hash, contents)).then_some(contents.len());
            length.map(|length| bytes.truncate(length)).ok_or(io::ErrorKind::InvalidData.into())
        };
        self.read_with(hash, None, read).is_some()
    }

    /// Notes a use of something that has no entry, and says whether it was used before.
    pub fn was_wanted(&self, hash: u128) -> bool {
        self.seen.note(hash)
    }

    /// Writes an entry, if there is room.
    pub fn write_blob(&self, hash: u128, bytes: &[u8]) {
        if self.reserve(length(bytes), Claimant::Other) {
            self.fill_blob(hash, bytes);
        }
    }

    pub(super) fn fill_blob(&self, hash: u128, bytes: &[u8]) {
        self.write_with(hash, length(bytes), |file| {
            file.write_all(bytes).and_then(|()| file.write_all(&checksum(hash, bytes)))
        });
    }

    /// Whether it can take an entry of about this `length`.
    pub fn has_room(&self, length: u64) -> bool {
        let fits = self.reserve(length, Claimant::Other);
        if fits {
            self.ledger.release(length);
        }
        fits
    }
}
