//! An entry's format: a small *head* that describes it, and a *body*, of which any part can be read alone.
//!
//! | Bytes | What |
//! |---|---|
//! | 8 | The checksum of the next three |
//! | 8, 8 | The lengths of the head and of the body |
//! | any | The head |
//! | 8 for each chunk | The checksums of the body's chunks, and then zeros up to a multiple of 64 |
//! | any | The body |
//!
//! A checksum covers the entry's hash and place too, so sound bytes in the wrong place fail. An entry with neither
//! head nor body has no bytes at all, so it takes no room and is never evicted, though it expires.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use stoker_host::segment::{BLOCK, Record};
use twox_hash::XxHash3_64;

use super::{Cache, read_time};

/// The bytes of the body that have one checksum.
pub(super) const CHUNK: usize = 4096;
/// How much one system call reads: little enough to be in the core's own cache when it is checked.
pub(super) const READ_BYTES: usize = 128 << 10;
const NUMBERS: usize = 24;

type Checksum = [u8; 8];

fn seed(hash: u128, record: &Record) -> u64 {
    (hash >> 64) as u64 ^ hash as u64 ^ record.start.rotate_left(20)
}

fn checksum(seed: u64, number: usize, bytes: &[u8]) -> Checksum {
    (XxHash3_64::oneshot(bytes) ^ seed.wrapping_add(number as u64)).to_le_bytes()
}

fn body_offset(head: usize, body: usize) -> usize {
    (NUMBERS + head + body.div_ceil(CHUNK) * size_of::<Checksum>()).next_multiple_of(64)
}

/// All the bytes of an entry with a head and a body of these lengths.
pub(super) fn length(head: usize, body: usize) -> u64 {
    if head + body == 0 { 0 } else { (body_offset(head, body) + body) as u64 }
}

/// Writes the entry that `record` has room for. Its body is the `parts`, one after another.
pub(super) fn write(file: &File, hash: u128, record: &Record, head: &[u8], parts: &[&[u8]]) -> io::Result<()> {
    if record.length == 0 {
        return Ok(());
    }
    let (seed, body) = (seed(hash, record), parts.iter().map(|part| part.len()).sum());
    let mut front = [[0, head.len() as u64, body as u64].map(u64::to_le_bytes).as_flattened(), head].concat();
    let sum = checksum(!seed, 0, &front[8..]);
    front[..8].copy_from_slice(&sum);
    let mut numbers = 0..;
    let mut add = |chunk: &[u8]| front.extend(checksum(seed, numbers.next().unwrap_or(0), chunk));
    // The start of a chunk that goes on in a later part.
    let mut begun = Vec::new();
    for part in parts {
        let (first, rest) = part.split_at(part.len().min((CHUNK - begun.len()) % CHUNK));
        begun.extend_from_slice(first);
        if begun.len() == CHUNK {
            add(&std::mem::take(&mut begun));
        }
        let (chunks, last) = rest.as_chunks::<CHUNK>();
        chunks.iter().for_each(|chunk| add(chunk));
        begun.extend_from_slice(last);
    }
    if !begun.is_empty() {
        add(&begun);
    }
    front.resize(body_offset(head.len(), body), 0);

    let all = [&front[..]].into_iter().chain(parts.iter().copied());
    let mut slices = Vec::from_iter(all.filter(|part| !part.is_empty()).map(IoSlice::new));
    let (mut left, mut offset) = (&mut slices[..], record.start);
    while !left.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, left, offset))?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut left, written);
        offset += written as u64;
    }
    Ok(())
}

/// An entry whose head has been read.
pub struct Entry {
    hash: u128,
    record: Record,
    /// At least all that comes before the body.
    front: Vec<u8>,
    head: usize,
    body: usize,
}

impl Entry {
    fn read(file: &File, hash: u128, record: Record) -> Option<Self> {
        if record.length == 0 {
            return Some(Self { hash, record, front: vec![0; NUMBERS], head: 0, body: 0 });
        }
        let mut front = vec![0; record.length.min(BLOCK) as usize];
        file.read_exact_at(&mut front, record.start).ok()?;
        let [_, head, body] =
            front.as_chunks().0.first_chunk()?.map(|it| u64::from_le_bytes(it).min(record.length) as usize);
        let (has, needs) = (front.len(), body_offset(head, body));
        (length(head, body) == record.length).then_some(())?;
        if has < needs {
            front.resize(needs, 0);
            file.read_exact_at(&mut front[has..], record.start + has as u64).ok()?;
        }
        let is_sound = front[..8] == checksum(!seed(hash, &record), 0, &front[8..NUMBERS + head]);
        is_sound.then_some(Self { hash, record, front, head, body })
    }

    /// As it was written.
    pub fn head(&self) -> &[u8] {
        &self.front[NUMBERS..][..self.head]
    }

    /// Of the body.
    pub fn length(&self) -> usize {
        self.body
    }

    /// The CPU time that making it took.
    pub fn saves(&self) -> Duration {
        Duration::from_micros(self.record.saves.into())
    }
}

impl Cache {
    /// Reads an entry's head. A damaged entry is removed.
    pub fn find(&self, hash: u128) -> Option<Entry> {
        let (segment, record) = (self.segment(hash), self.record(hash)?);
        let entry = Entry::read(segment.file(), hash, record);
        if entry.is_none() {
            self.discard(segment, &record);
        }
        entry
    }

    /// Reads whole chunks, of which the body's last may be short, and checks them. A damaged entry is removed.
    pub(super) fn read_chunks(&self, entry: &Entry, start: usize, out: &mut [u8]) -> Option<()> {
        let (segment, offset) = (self.segment(entry.hash), body_offset(entry.head, entry.body) + start);
        let (sums, seed) = (entry.front[NUMBERS + entry.head..].as_chunks().0, seed(entry.hash, &entry.record));
        let was_read = match entry.front.get(offset..offset + out.len()) {
            Some(mut bytes) => bytes.read_exact(out),
            None => segment.file().read_exact_at(out, entry.record.start + offset as u64),
        };
        let mut chunks = (start / CHUNK..).zip(out.chunks(CHUNK));
        let is_sound = was_read.is_ok() && chunks.all(|(number, chunk)| sums[number] == checksum(seed, number, chunk));
        if !is_sound {
            self.discard(segment, &entry.record);
        }
        is_sound.then_some(())
    }

    pub(super) fn read_parts(&self, entry: &Entry, mut start: usize, parts: &mut [&mut [u8]]) -> Option<()> {
        // For a chunk of which a part wants only some.
        let (mut chunk, mut chunk_start) = ([0; CHUNK], None);
        for mut part in parts.iter_mut().map(|part| &mut **part) {
            start.checked_add(part.len()).filter(|&end| end <= entry.body)?;
            while !part.is_empty() {
                let skipped = start % CHUNK;
                let whole = if skipped == 0 { part.len().min(READ_BYTES) / CHUNK * CHUNK } else { 0 };
                let out = part.split_off_mut(..if whole > 0 { whole } else { part.len().min(CHUNK - skipped) })?;
                if whole > 0 {
                    self.read_chunks(entry, start, out)?;
                } else {
                    let first = start - skipped;
                    if chunk_start.replace(first) != Some(first) {
                        self.read_chunks(entry, first, &mut chunk[..CHUNK.min(entry.body - first)])?;
                    }
                    out.copy_from_slice(&chunk[skipped..][..out.len()]);
                }
                start += out.len();
            }
        }
        Some(())
    }

    /// Fills `parts` in turn with the body from `start` on, and says whether it could.
    pub fn read(&self, entry: &Entry, start: usize, parts: &mut [&mut [u8]]) -> bool {
        let bytes: usize = parts.iter().map(|part| part.len()).sum();
        let share = if bytes < entry.body { bytes as f64 / entry.body as f64 } else { 1.0 };
        self.read_parts(entry, start, parts).inspect(|()| self.count_hit(entry, bytes, share)).is_some()
    }

    /// Reads all of an entry's body into `bytes`, and says whether there was a sound one.
    pub fn read_whole(&self, hash: u128, bytes: &mut Vec<u8>) -> bool {
        self.find(hash).is_some_and(|entry| {
            bytes.resize(entry.body, 0);
            self.read(&entry, 0, &mut [bytes])
        })
    }

    /// What a hit saves may be spent on filling. Making these `bytes` takes a `share` of the time of the whole.
    pub(super) fn count_hit(&self, entry: &Entry, bytes: usize, share: f64) {
        self.allowance.save(entry.saves().mul_f64(share).saturating_sub(read_time(bytes)));
    }
}
