//! Entries in one file that has no name. The kernel frees it when its last process ends, however that ends.
//!
//! It has a header, the table of [`Seen`], a hash table of the entries, and then the entries. Other processes of the run
//! open it through `/proc`, at the path that its maker leaves in a *note*. The hash table is changed without a lock: a
//! race can lose an entry or point at the wrong bytes, and their checksums make that a miss.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::rand::{GetRandomFlags, getrandom};

use super::ledger::{BLOCK, lock_soon};
use super::seen::Seen;

/// The low half of an entry's hash, its start and its end. An end of 0 marks a free slot.
type Slot = [[u8; 8]; 3];
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const BUCKET_SLOTS: usize = 16;
/// The table has a slot for every this many bytes of the limit.
const BYTES_PER_SLOT: u64 = 8 << 10;
const MOST_BUCKETS: u64 = 1 << 20;

/// The start of the file.
#[derive(Clone, Copy)]
struct Header {
    /// Random. A descriptor's number may come to stand for one of the user's files, which must not be written to.
    token: u64,
    /// Its maker's, which decides the layout.
    limit: u64,
}

impl Header {
    fn read(file: &File) -> io::Result<Self> {
        let mut words = [[0; 8]; 2];
        file.read_exact_at(words.as_flattened_mut(), 0)?;
        let [token, limit] = words.map(u64::from_le_bytes);
        Ok(Self { token, limit })
    }

    fn buckets(self) -> u64 {
        (self.limit / BYTES_PER_SLOT / BUCKET_SLOTS as u64).clamp(1, MOST_BUCKETS)
    }

    fn table(self) -> Range<u64> {
        let start = BLOCK + Seen::bytes_for(self.limit);
        start..start + self.buckets() * BUCKET_SLOTS as u64 * SLOT_BYTES
    }
}

pub(super) struct Unnamed {
    file: File,
    header: Header,
}

impl Unnamed {
    /// The file that `note` names, or else a new one on the disk of `folder`.
    pub fn open(folder: &Path, limit: u64, note: Option<&Path>) -> io::Result<Self> {
        let Some(note) = note else { return Self::create(folder, limit) };
        if let Ok(noted) = Self::noted(note) {
            return Ok(noted);
        }
        let own = Self::create(folder, limit)?;
        // Making a link writes its text in one step, and fails for all but one of the processes that try.
        let text = format!("{} /proc/{}/fd/{}", own.header.token, std::process::id(), own.file.as_raw_fd());
        if symlink(&text, note).is_err() {
            if let Ok(noted) = Self::noted(note) {
                return Ok(noted);
            }
            // Its maker has ended.
            let _ = fs::remove_file(note).and_then(|()| symlink(&text, note));
        }
        Ok(own)
    }

    fn create(folder: &Path, limit: u64) -> io::Result<Self> {
        let (file, mut token) = (tempfile::tempfile_in(folder)?, [0; 8]);
        getrandom(&mut token, GetRandomFlags::empty())?;
        file.write_all_at([token, limit.to_le_bytes()].as_flattened(), 0)?;
        let header = Header::read(&file)?;
        file.set_len(header.table().end)?;
        Ok(Self { file, header })
    }

    fn noted(note: &Path) -> io::Result<Self> {
        let text = fs::read_link(note)?;
        let parts = text.to_str().and_then(|text| text.split_once(' '));
        let parts = parts.and_then(|(token, path)| Some((token.parse().ok()?, path)));
        let (token, path) = parts.ok_or(io::ErrorKind::InvalidData)?;
        Self::at(path, token)
    }

    fn at(path: &str, token: u64) -> io::Result<Self> {
        // Even opening a pipe or a device has effects.
        if !fs::metadata(path)?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = File::options().read(true).write(true).open(path)?;
        let header = Header::read(&file)?;
        (header.token == token).then_some(Self { file, header }).ok_or(io::ErrorKind::NotFound.into())
    }

    /// With a position and a lock of its own.
    fn reopen(&self) -> io::Result<File> {
        Self::at(&format!("/proc/self/fd/{}", self.file.as_raw_fd()), self.header.token).map(|it| it.file)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn seen(&self) -> io::Result<Seen> {
        Ok(Seen::new(self.file.try_clone()?, BLOCK, self.header.limit))
    }

    /// The offset and the contents of the first slot in the bucket of `hash` that is `wanted`.
    fn slot(&self, hash: u128, wanted: impl Fn([u64; 3]) -> bool) -> Option<(u64, [u64; 3])> {
        let mut slots = [Slot::default(); BUCKET_SLOTS];
        let bucket = (hash >> 64) as u64 % self.header.buckets();
        let start = self.header.table().start + bucket * BUCKET_SLOTS as u64 * SLOT_BYTES;
        self.file.read_exact_at(slots.as_flattened_mut().as_flattened_mut(), start).ok()?;
        let offsets = (start..).step_by(SLOT_BYTES as usize);
        offsets.zip(slots.map(|slot| slot.map(u64::from_le_bytes))).find(|&(_, slot)| wanted(slot))
    }

    fn slot_of(&self, hash: u128) -> Option<(u64, Range<u64>)> {
        let is_its = |[tag, start, end]: [u64; 3]| tag == hash as u64 && start < end && end <= self.most_bytes();
        self.slot(hash, is_its).map(|(offset, [_, start, end])| (offset, start..end))
    }

    /// The ledger keeps the entries within the limit, and those that were removed leave gaps.
    fn most_bytes(&self) -> u64 {
        self.header.table().end.saturating_add(self.header.limit.saturating_mul(2))
    }

    /// Where an entry is in the [`file`](Self::file).
    pub fn find(&self, hash: u128) -> Option<Range<u64>> {
        self.slot_of(hash).map(|(_, span)| span)
    }

    /// Whether there was such an entry.
    pub fn remove(&self, hash: u128) -> bool {
        let (Some((offset, span)), Ok(file)) = (self.slot_of(hash), self.reopen()) else { return false };
        let is_removed = file.write_all_at(Slot::default().as_flattened(), offset).is_ok();
        let _ =
            fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, span.start, span.end - span.start);
        is_removed
    }

    /// Adds an entry of this `length`, unless it has one, its bucket is full, or the lock is held.
    pub fn add(&self, hash: u128, length: u64, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<bool> {
        let free_slot = || self.slot(hash, |[_, _, end]| end == 0).map(|(offset, _)| offset);
        let mut file = self.reopen()?;
        if self.find(hash).is_some() || free_slot().is_none() || !lock_soon(&file) {
            return Ok(false);
        }
        let span = file.metadata().and_then(|metadata| {
            let start = metadata.len().next_multiple_of(BLOCK);
            if start + length > self.most_bytes() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            file.set_len(start + length).map(|()| start..start + length)
        });
        file.unlock()?;
        let span = span?;
        file.seek(SeekFrom::Start(span.start))?;
        write(&mut file)?;
        if let Some(offset) = free_slot() {
            file.write_all_at([hash as u64, span.start, span.end].map(u64::to_le_bytes).as_flattened(), offset)?;
        }
        Ok(true)
    }
}
