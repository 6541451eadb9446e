//! Counts the cache's bytes across processes, and evicts.
//!
//! Training reads a data set in cycles, where replacing one live entry with another gains nothing and costs a whole
//! decode. So a full cache stays as it is, but for one sweep in each run, which evicts what fell out of use earlier.
//!
//! A run's limit bounds what it adds. The folder's *capacity* is the largest limit that has lately written to it, and a
//! run with a much smaller limit evicts nothing.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stoker_host::CACHE_LIFETIME;
use twox_hash::XxHash3_64;

/// An entry in use has its modification time renewed this often, and is evicted only after twice as long.
pub(super) const RENEW_AFTER: Duration = Duration::from_secs(300);
pub(super) const BLOCK: u64 = 4096;
/// The cache leaves a tenth of the disk, or this much, for checkpoints and logs.
const DISK_RESERVE: u64 = 4 << 30;
/// A full cache tends to stay so, and asking takes seven system calls. One refusal answers this many more requests.
const REPEATS: u32 = 63;
/// How many runs are counted at once. The capacity still bounds one that has been forgotten.
const RUNS: usize = 64;

/// Whom room is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claimant {
    /// It may use all of the cache.
    Index,
    /// It leaves a 32nd free.
    Other,
}

pub(super) struct Ledger {
    path: PathBuf,
    entries: PathBuf,
    limit: u64,
    started: SystemTime,
    /// Its entries count for the run, but are not in the folder.
    is_transient: bool,
    /// The size that [`Claimant::Other`] was last refused, and how often that answer may still be repeated.
    refused: AtomicU64,
    repeats: AtomicU32,
}

/// Stored as little-endian words, and their checksum. Times are in milliseconds since 1970.
struct Record {
    used: u64,
    /// When the entries were last counted, and when some could last be evicted.
    counted: u64,
    swept: u64,
    capacity: u64,
    capacity_at: u64,
    /// Each run's start and the bytes that it has added, with the latest to ask first.
    runs: [[u64; 2]; RUNS],
}

fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// The holder may be sweeping, or stopped. Going without the cache is better than waiting for it.
pub(super) fn lock_soon(file: &File) -> bool {
    (0..20).any(|_| file.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_micros(50))).is_ok())
}

impl Record {
    fn new(used: u64) -> Self {
        Self { used, counted: 0, swept: 0, capacity: 0, capacity_at: 0, runs: [[0; 2]; RUNS] }
    }

    fn read(file: &File) -> Option<Self> {
        let mut stored = [[0; 8]; 6 + 2 * RUNS];
        file.read_exact_at(stored.as_flattened_mut(), 0).ok()?;
        let [checksum, used, counted, swept, capacity, capacity_at, runs @ ..] = stored.map(u64::from_le_bytes);
        let runs = runs.as_chunks().0.try_into().ok()?;
        let record = Self { used, counted, swept, capacity, capacity_at, runs };
        (checksum == XxHash3_64::oneshot(stored[1..].as_flattened())).then_some(record)
    }

    fn write(&self, file: &File) -> Option<()> {
        let head = [0, self.used, self.counted, self.swept, self.capacity, self.capacity_at];
        let mut words = Vec::from_iter(head.iter().chain(self.runs.as_flattened()).map(|word| word.to_le_bytes()));
        words[0] = XxHash3_64::oneshot(words[1..].as_flattened()).to_le_bytes();
        file.write_all_at(words.as_flattened(), 0).ok()
    }

    fn added_by(&mut self, started: SystemTime) -> &mut u64 {
        let run = milliseconds(started);
        let place = self.runs.iter().position(|&[other, _]| other == run).unwrap_or_else(|| {
            self.runs[RUNS - 1] = [run, 0];
            RUNS - 1
        });
        self.runs[..=place].rotate_right(1);
        &mut self.runs[0][1]
    }

    fn capacity_with(&self, limit: u64) -> u64 {
        let has_lapsed = self.capacity_at < milliseconds(SystemTime::now() - CACHE_LIFETIME);
        if has_lapsed { limit } else { limit.max(self.capacity) }
    }

    /// The default limit drifts with free memory, so one that is a little smaller still may.
    fn may_evict_with(&self, limit: u64) -> bool {
        limit >= self.capacity_with(limit).max(self.used) / 4 * 3
    }
}

impl Ledger {
    pub fn new(path: PathBuf, entries: PathBuf, limit: u64, started: SystemTime) -> Self {
        Self { path, entries, limit, started, is_transient: false, refused: 0.into(), repeats: 0.into() }
    }

    /// For the same run's entries that are not in the folder.
    pub fn transient(&self) -> Self {
        Self { is_transient: true, ..Self::new(self.path.clone(), self.entries.clone(), self.limit, self.started) }
    }

    /// Counts `bytes` before they are written, so that a kill can only leave the count too high until the next sweep.
    pub fn reserve(&self, bytes: u64, claimant: Claimant) -> bool {
        let bytes = bytes.next_multiple_of(BLOCK);
        if claimant == Claimant::Other
            && bytes >= self.refused.load(Relaxed)
            && self.repeats.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
        {
            return false;
        }
        let fits =
            |used: u64, limit: u64| used + bytes <= limit - if claimant == Claimant::Index { 0 } else { limit / 32 };
        let reserve_in_folder = |record: &mut Record| {
            let capacity = record.capacity_with(self.limit);
            if !fits(record.used, capacity) {
                self.sweep(record);
            }
            if !fits(record.used, capacity) {
                return false;
            }
            record.used += bytes;
            if capacity == self.limit {
                (record.capacity, record.capacity_at) = (capacity, milliseconds(SystemTime::now()));
            }
            true
        };
        let reserve = |record: &mut Record| {
            let has_room =
                fits(*record.added_by(self.started), self.limit) && (self.is_transient || reserve_in_folder(record));
            if has_room {
                *record.added_by(self.started) += bytes;
            } else if claimant == Claimant::Other {
                self.refused.store(bytes, Relaxed);
                self.repeats.store(REPEATS, Relaxed);
            }
            has_room
        };
        self.disk_has_room(bytes) && self.update(reserve).unwrap_or(false)
    }

    /// Whether pixels should be evicted for an index that was refused. That may also have been for a full disk, or a
    /// lock that was held.
    pub fn should_make_way(&self) -> bool {
        let is_nearly = |used: u64, limit: u64| used > limit - limit / 64;
        let decide = |record: &mut Record| {
            let is_spent = is_nearly(*record.added_by(self.started), self.limit);
            let is_full = is_nearly(record.used, record.capacity_with(self.limit));
            if self.is_transient { is_spent } else { (is_spent || is_full) && record.may_evict_with(self.limit) }
        };
        self.update(decide).unwrap_or(false)
    }

    pub fn release(&self, bytes: u64) {
        let bytes = bytes.next_multiple_of(BLOCK);
        self.repeats.store(0, Relaxed);
        self.update(|record| {
            let added = record.added_by(self.started);
            *added = added.saturating_sub(bytes);
            record.used = record.used.saturating_sub(if self.is_transient { 0 } else { bytes });
        });
    }

    fn disk_has_room(&self, bytes: u64) -> bool {
        rustix::fs::statvfs(&self.entries).is_ok_and(|disk| {
            disk.f_bavail * disk.f_frsize >= bytes + DISK_RESERVE.min(disk.f_blocks * disk.f_frsize / 10)
        })
    }

    fn update<T>(&self, change: impl FnOnce(&mut Record) -> T) -> Option<T> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&self.path).ok()?;
        lock_soon(&file).then_some(())?;
        let recount = || Record::new(self.list().iter().map(|(_, bytes, _)| bytes).sum());
        let mut record = Record::read(&file).unwrap_or_else(recount);
        let result = change(&mut record);
        let written = record.write(&file);
        // Closing is not enough if a fork has copied the descriptor.
        let _ = file.unlock();
        written.map(|()| result)
    }

    /// Each entry's last use, size and path.
    fn list(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK), entry.path()))
        };
        fs::read_dir(&self.entries).into_iter().flatten().flatten().filter_map(describe).collect()
    }

    /// Counts the entries again and, if this run may, evicts those that are out of use. It does each once in a run.
    fn sweep(&self, record: &mut Record) {
        let (started, now) = (milliseconds(self.started), milliseconds(SystemTime::now()));
        let may_evict = |record: &Record| record.swept < started && record.may_evict_with(self.limit);
        if record.counted >= started && !may_evict(record) {
            return;
        }
        let entries = self.list();
        (record.used, record.counted) = (entries.iter().map(|(_, bytes, _)| bytes).sum(), now);
        if may_evict(record) {
            record.swept = now;
            for (last_use, bytes, path) in entries {
                if last_use + 2 * RENEW_AFTER < self.started && fs::remove_file(path).is_ok() {
                    record.used -= bytes;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_that_another_process_frees_is_found_after_the_repeats() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Ledger::new(folder.path().join("ledger"), folder.path().join("entries"), 32 * BLOCK, UNIX_EPOCH);
        fs::create_dir(folder.path().join("entries")).unwrap();
        let (ours, theirs) = (open(), open());
        assert!(theirs.reserve(29 * BLOCK, Claimant::Other));
        assert!(!ours.reserve(4 * BLOCK, Claimant::Other));
        assert!(ours.reserve(BLOCK, Claimant::Other), "a smaller request is still looked at");
        theirs.release(29 * BLOCK);
        assert!(ours.reserve(4 * BLOCK, Claimant::Index));
        assert_eq!((0..100).position(|_| ours.reserve(4 * BLOCK, Claimant::Other)), Some(REPEATS as usize));
    }
}
