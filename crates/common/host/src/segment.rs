//! One file of the cache: a header, a hash table of records, and the bytes that they point at.
//!
//! Bytes are only ever added at the end, and removed by punching a hole, so an offset has one meaning for the life of
//! the file. The table doubles when a bucket is full. Only [`Segment::add`] needs a lock. Any other race, like any
//! damage, can lose a record or leave it pointing at the wrong bytes, which the caller's checksums must find.
//!
//! The format is here so that a run can [expire](crate::expire_cache) entries without knowing what they hold.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, fallocate};

/// Each entry starts at a multiple of this, so that removing it frees all of its disk.
pub const BLOCK: u64 = 4096;
/// What the name of each such file starts with.
pub const PREFIX: &str = "segment-";

const MAGIC: u64 = u64::from_le_bytes(*b"stoker\0\x02");
const BUCKET_SLOTS: usize = 32;
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const BUCKET_BYTES: u64 = BUCKET_SLOTS as u64 * SLOT_BYTES;
/// The first table shares the header's block.
const FIRST_BUCKETS: u64 = 2;
const MOST_BUCKETS: u64 = 1 << 20;
/// How many buckets a scan reads at once.
const SCAN_BUCKETS: u64 = 256;
/// A segment whose end has come this far starts again. ext4 allows twice as much.
const MOST_BYTES: u64 = 8 << 40;

/// The tag mixed with the next two, the start, the length, and the two times. A start of 0 marks a free slot.
type Slot = [[u8; 8]; 4];

/// What the table says of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record {
    /// Its name. The low bits choose its bucket.
    pub tag: u64,
    /// Where it is in the file.
    pub start: u64,
    /// In bytes.
    pub length: u64,
    /// The microseconds that making it again would take.
    pub saves: u32,
    /// Its last use, in seconds since 1970.
    pub used: u32,
}

impl Record {
    /// The bytes that it takes on disk.
    pub fn size(&self) -> u64 {
        self.length.div_ceil(BLOCK).saturating_mul(BLOCK)
    }

    /// Damage to its start or length gives a record another tag, so that nothing finds it.
    fn seal(start: u64, length: u64) -> u64 {
        start.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ length.wrapping_mul(0xc2b2_ae3d_27d4_eb4f).rotate_left(32)
    }

    fn of(slot: &Slot) -> Option<Self> {
        let [sealed, start, length, times] = slot.map(u64::from_le_bytes);
        let (tag, saves, used) = (sealed ^ Self::seal(start, length), times as u32, (times >> 32) as u32);
        (start != 0 && start.saturating_add(length) <= 2 * MOST_BYTES).then_some(Self {
            tag,
            start,
            length,
            saves,
            used,
        })
    }

    fn slot(&self) -> Slot {
        let times = u64::from(self.saves) | u64::from(self.used) << 32;
        [self.tag ^ Self::seal(self.start, self.length), self.start, self.length, times].map(u64::to_le_bytes)
    }
}

#[derive(Clone, Copy)]
struct Table {
    start: u64,
    buckets: u64,
}

impl Table {
    fn offset(self, bucket: u64) -> u64 {
        self.start + bucket * BUCKET_BYTES
    }
}

/// A handle on one.
pub struct Segment {
    file: File,
    base: u64,
}

impl Segment {
    /// It takes all of `file` from `base` on, which is a multiple of [`BLOCK`]. Anything else there counts as empty.
    pub fn new(file: File, base: u64) -> Self {
        Self { file, base }
    }

    /// For reading and writing the bytes of entries.
    pub fn file(&self) -> &File {
        &self.file
    }

    fn table(&self) -> Option<Table> {
        let mut words = [[0; 8]; 3];
        self.file.read_exact_at(words.as_flattened_mut(), self.base).ok()?;
        let [magic, start, buckets] = words.map(u64::from_le_bytes);
        let is_sound =
            buckets.is_power_of_two() && buckets <= MOST_BUCKETS && (self.base..2 * MOST_BYTES).contains(&start);
        (magic == MAGIC && is_sound).then_some(Table { start, buckets })
    }

    fn set_table(&self, table: Table) -> io::Result<Table> {
        let words = [MAGIC, table.start, table.buckets].map(u64::to_le_bytes);
        self.file.write_all_at(words.as_flattened(), self.base).map(|()| table)
    }

    /// The offset and the contents of the first slot in the bucket of `tag` that is `wanted`.
    fn slot(&self, table: Table, tag: u64, wanted: impl Fn(Option<Record>) -> bool) -> Option<(u64, Option<Record>)> {
        let (mut slots, offset) = ([Slot::default(); BUCKET_SLOTS], table.offset(tag & (table.buckets - 1)));
        self.file.read_exact_at(slots.as_flattened_mut().as_flattened_mut(), offset).ok()?;
        (offset..).step_by(SLOT_BYTES as usize).zip(slots.iter().map(Record::of)).find(|&(_, record)| wanted(record))
    }

    fn records(&self, table: Table, buckets: Range<u64>) -> impl Iterator<Item = Record> {
        buckets.clone().step_by(SCAN_BUCKETS as usize).flat_map(move |first| {
            let mut slots = vec![Slot::default(); SCAN_BUCKETS.min(buckets.end - first) as usize * BUCKET_SLOTS];
            let _ = self.file.read_exact_at(slots.as_flattened_mut().as_flattened_mut(), table.offset(first));
            slots.into_iter().filter_map(|slot| Record::of(&slot))
        })
    }

    /// The record with this `tag`.
    pub fn find(&self, tag: u64) -> Option<Record> {
        self.slot(self.table()?, tag, |record| record.is_some_and(|record| record.tag == tag))?.1
    }

    /// Every record.
    pub fn all(&self) -> impl Iterator<Item = Record> {
        self.table().into_iter().flat_map(|table| self.records(table, 0..table.buckets))
    }

    /// The records of a few buckets, which `choice` picks.
    pub fn sample(&self, choice: u64) -> impl Iterator<Item = Record> {
        self.table().into_iter().flat_map(move |table| {
            let count = table.buckets.min(BLOCK / BUCKET_BYTES);
            let first = choice % (table.buckets / count) * count;
            self.records(table, first..first + count)
        })
    }

    fn overwrite(&self, old: &Record, new: Slot) -> bool {
        let is_old = |record: Option<Record>| record.is_some_and(|it| (it.tag, it.start) == (old.tag, old.start));
        let found = self.table().and_then(|table| self.slot(table, old.tag, is_old));
        found.is_some_and(|(offset, _)| self.file.write_all_at(new.as_flattened(), offset).is_ok())
    }

    /// Changes a record's times, or the high half of its tag, and says whether it was still there.
    pub fn update(&self, old: &Record, new: &Record) -> bool {
        self.overwrite(old, new.slot())
    }

    /// Frees an entry, and says whether it was still there. A file system that has no holes loses the whole segment.
    pub fn remove(&self, record: &Record) -> bool {
        let was_there = self.overwrite(record, Slot::default());
        if was_there && self.punch(record.start, record.size()) == Err(rustix::io::Errno::OPNOTSUPP) {
            let _ = self.file.set_len(self.base);
        }
        was_there
    }

    fn punch(&self, start: u64, length: u64) -> rustix::io::Result<()> {
        if length == 0 || start < self.base + BLOCK {
            return Ok(());
        }
        fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, start, length)
    }

    /// Gives `record` its start, and adds it. The caller holds a lock, and writes the bytes afterwards.
    pub fn add(&self, record: Record) -> io::Result<Record> {
        let mut end = self.file.metadata()?.len().next_multiple_of(BLOCK);
        let mut table = match self.table().filter(|table| table.offset(table.buckets) <= end && end < MOST_BYTES) {
            Some(table) => table,
            None => {
                end = self.base + BLOCK;
                self.file.set_len(self.base).and_then(|()| self.file.set_len(end))?;
                self.set_table(Table { start: end - FIRST_BUCKETS * BUCKET_BYTES, buckets: FIRST_BUCKETS })?
            }
        };
        let offset = loop {
            if let Some((offset, _)) = self.slot(table, record.tag, |other| other.is_none()) {
                break offset;
            }
            table = self.grow(table, end)?;
            end = table.offset(table.buckets);
        };
        let record = Record { start: end, ..record };
        // Blocks that are allocated in one go are written faster, and count towards the file's size at once.
        if fallocate(&self.file, FallocateFlags::empty(), end, record.size()).is_err() {
            self.file.set_len(end + record.size())?;
        }
        self.file.write_all_at(record.slot().as_flattened(), offset).map(|()| record)
    }

    /// Splits each bucket in two, in a new table at `end`.
    fn grow(&self, old: Table, end: u64) -> io::Result<Table> {
        if old.buckets == MOST_BUCKETS {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let new = Table { start: end, buckets: 2 * old.buckets };
        let mut buckets = vec![[Slot::default(); BUCKET_SLOTS]; new.buckets as usize];
        for record in self.records(old, 0..old.buckets).filter(|record| record.start + record.length <= end) {
            let bucket = &mut buckets[(record.tag & (new.buckets - 1)) as usize];
            if let Some(free) = bucket.iter_mut().find(|slot| Record::of(slot).is_none()) {
                *free = record.slot();
            }
        }
        self.file.write_all_at(buckets.as_flattened().as_flattened().as_flattened(), end)?;
        self.set_table(new).inspect(|_| _ = self.punch(old.start, old.buckets * BUCKET_BYTES))
    }

    /// Removes the entries that were last used before `oldest`, and gives the number that remain.
    pub(crate) fn expire(&self, oldest: i64) -> u64 {
        self.all().filter(|record| i64::from(record.used) >= oldest || !self.remove(record)).count() as u64
    }
}
