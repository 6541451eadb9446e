//! Counts the bytes that each run adds, across its processes, and says whether there is room for more.
//!
//! A run's limit bounds what it adds. The folder's *capacity* is the largest limit that has lately written to it, and a
//! run with a much smaller limit evicts nothing from it. What the folder holds is left to the file system to count.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stoker_host::CACHE_LIFETIME;
use twox_hash::XxHash3_64;

/// The cache leaves a tenth of the disk, or this much, for checkpoints and logs.
const DISK_RESERVE: u64 = 4 << 30;
/// How many runs are counted at once. The capacity still bounds one that has been forgotten.
const RUNS: usize = 64;
/// Larger entries leave a 32nd of the room to smaller ones, such as indexes, for runs that may not evict.
const SMALL_ENTRY: u64 = 16 << 10;

/// A request for room.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub size: u64,
    /// What the folder holds, unless the entry is for the transient cache.
    pub usage: Option<u64>,
    /// See [`Offer::repeats`](super::Offer::repeats).
    pub repeats: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Room {
    Enough,
    /// The run may evict, and must free this many bytes.
    Lacking(u64),
    None,
}

#[derive(Clone)]
pub(super) struct Ledger {
    path: PathBuf,
    limit: u64,
    run: u64,
}

/// Stored as little-endian words, and their checksum. Times are in milliseconds since 1970.
struct Accounts {
    capacity: u64,
    capacity_at: u64,
    /// Each run's start and the bytes that it has added, with the latest to ask first.
    runs: [[u64; 2]; RUNS],
}

fn milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// The holder may be stopped. Going without the cache is better than waiting for it for over 50 ms.
pub(super) fn lock_soon(file: &File) -> bool {
    (0..10).any(|turn| file.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_micros(50 << turn))).is_ok())
}

impl Accounts {
    /// Damaged ones start again.
    fn read(file: &File) -> Self {
        let mut stored = [[0; 8]; 3 + 2 * RUNS];
        let is_sound = file.read_exact_at(stored.as_flattened_mut(), 0).is_ok()
            && stored[0] == XxHash3_64::oneshot(stored[1..].as_flattened()).to_le_bytes();
        let word = |index: usize| if is_sound { u64::from_le_bytes(stored[index]) } else { 0 };
        Self {
            capacity: word(1),
            capacity_at: word(2),
            runs: std::array::from_fn(|run| [3, 4].map(|at| word(at + 2 * run))),
        }
    }

    fn write(&self, file: &File) -> Option<()> {
        let head = [0, self.capacity, self.capacity_at];
        let mut words = Vec::from_iter(head.iter().chain(self.runs.as_flattened()).map(|word| word.to_le_bytes()));
        words[0] = XxHash3_64::oneshot(words[1..].as_flattened()).to_le_bytes();
        file.write_all_at(words.as_flattened(), 0).ok()
    }

    fn added_by(&mut self, run: u64) -> &mut u64 {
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
}

impl Ledger {
    pub fn new(path: PathBuf, limit: u64, started: SystemTime) -> Self {
        Self { path, limit, run: milliseconds(started) }
    }

    /// When the run started, which is also its name.
    pub fn run(&self) -> u64 {
        self.run
    }

    fn room_in(&self, accounts: &mut Accounts, claim: Claim) -> Room {
        let lacking = |used: u64, limit: u64| {
            let spared = if !claim.repeats {
                limit / 2
            } else if claim.size > SMALL_ENTRY {
                limit / 32
            } else {
                0
            };
            (used + claim.size).saturating_sub(limit - spared)
        };
        let capacity = accounts.capacity_with(self.limit);
        let in_folder = claim.usage.map_or(0, |usage| lacking(usage, capacity));
        // The default limit drifts with free memory, so one that is a little smaller may still evict.
        let may_evict = claim.repeats && claim.usage.is_none_or(|usage| self.limit >= capacity.max(usage) / 4 * 3);
        match lacking(*accounts.added_by(self.run), self.limit).max(in_folder) {
            0 => Room::Enough,
            _ if claim.size == 0 => Room::Enough,
            bytes if may_evict => Room::Lacking(bytes),
            _ => Room::None,
        }
    }

    /// This takes no lock, so a later [`reserve`](Self::reserve) may find otherwise.
    pub fn room(&self, claim: Claim) -> Room {
        match super::open_file(&self.path) {
            Ok(file) if disk_has_room(&file, claim.size) => self.room_in(&mut Accounts::read(&file), claim),
            _ => Room::None,
        }
    }

    /// Counts an entry before it is written, if it fits or takes the place of the bytes that were `freed` for it.
    pub fn reserve(&self, claim: Claim, freed: u64) -> bool {
        let reserve = |file: &File, accounts: &mut Accounts| {
            let fits = disk_has_room(file, claim.size)
                && match self.room_in(accounts, claim) {
                    Room::Enough => true,
                    Room::Lacking(bytes) => freed >= bytes.min(claim.size),
                    Room::None => false,
                };
            let added = accounts.added_by(self.run);
            *added = (*added + if fits { claim.size } else { 0 }).saturating_sub(freed);
            if fits && claim.usage.is_some() && accounts.capacity_with(self.limit) == self.limit {
                (accounts.capacity, accounts.capacity_at) = (self.limit, milliseconds(SystemTime::now()));
            }
            fits
        };
        self.update(reserve).unwrap_or(false)
    }

    pub fn release(&self, bytes: u64) {
        self.update(|_, accounts| {
            let added = accounts.added_by(self.run);
            *added = added.saturating_sub(bytes);
        });
    }

    fn update<T>(&self, change: impl FnOnce(&File, &mut Accounts) -> T) -> Option<T> {
        let file = super::open_file(&self.path).ok().filter(lock_soon)?;
        let mut accounts = Accounts::read(&file);
        let result = change(&file, &mut accounts);
        let written = accounts.write(&file);
        // Closing is not enough if a fork has copied the descriptor.
        let _ = file.unlock();
        written.map(|()| result)
    }
}

fn disk_has_room(file: &File, bytes: u64) -> bool {
    rustix::fs::fstatvfs(file)
        .is_ok_and(|disk| disk.f_bavail * disk.f_frsize >= bytes + DISK_RESERVE.min(disk.f_blocks * disk.f_frsize / 10))
}
