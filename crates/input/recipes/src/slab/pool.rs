//! Decides which slab a tensor goes in, and which slabs are kept.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::*;
use std::sync::{Arc, Weak};

use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Resource, getrlimit};

use super::{HEADER_BYTES, Hold, Lease, Slab};

/// The most bytes of slabs that are kept for the next pass's workers, beyond the [`ALWAYS_KEPT`] latest.
pub const KEPT_BYTES: usize = 512 << 20;
/// A worker cycles through this many: two prefetched batches, the one in training, and the one before it.
const ALWAYS_KEPT: usize = 4;
/// Each slab that a worker keeps holds a file descriptor.
const MOST_KEPT: usize = 64;
/// A worker retires a slab that it has not used for this many batches, besides those that it prefetches. The second
/// is for one that has more than [`KEPT_BYTES`].
const IDLE_BATCHES: [u64; 2] = [32, 6];

/// A tensor of this many bytes gets a slab of its own, unless its batch has [`MOST_UNPACKED`] such already.
pub const LARGE: usize = 1 << 20;
const MOST_UNPACKED: usize = 4;
/// Scripts often keep their labels, which must not keep the images' slab from being reused. So a tensor below this
/// size is packed only with its like, from batch after batch.
const SMALL: usize = 16 << 10;
/// As torch aligns its tensors.
const ALIGNMENT: usize = 64;

struct Kept {
    slab: Arc<Slab>,
    hold: Weak<Hold>,
    /// The last batch for which this process took it.
    used: Option<u64>,
}

impl Kept {
    fn hold(&mut self) -> Arc<Hold> {
        let hold = Hold::new(Arc::clone(&self.slab));
        self.hold = Arc::downgrade(&hold);
        hold
    }
}

/// Slabs that have left a pool. Dropping this frees their pages, which may take milliseconds.
#[derive(Default)]
pub struct Discarded(Vec<Kept>);

impl Discarded {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Discarded {
    fn drop(&mut self) {
        self.0.iter().filter_map(|kept| kept.hold.upgrade()).for_each(|hold| hold.compact());
    }
}

/// A slab that is being filled with tensors, one after another.
#[derive(Default)]
struct Packing {
    hold: Weak<Hold>,
    filled: usize,
}

impl Packing {
    fn add(&mut self, length: usize) -> Option<Lease> {
        let lease = self.hold.upgrade()?.lease_unused(self.filled..self.filled + length)?;
        self.filled += length.next_multiple_of(ALIGNMENT);
        Some(lease)
    }
}

/// One loader's slabs that a process made or received, oldest first. A forked worker inherits its parent's, and so
/// reuses those of the pass before.
///
/// The training process keeps whatever its workers keep. Those are the same pages, so that costs no memory, and no
/// batch is mapped or unmapped while they run.
#[derive(Default)]
pub struct Pool {
    kept: Vec<Kept>,
    discarded: Discarded,
    batch: u64,
    small: Packing,
    /// Keeps the slab of small tensors open until it is full. That of medium ones closes once they have been sent.
    small_hold: Option<Arc<Hold>>,
    medium: Packing,
    /// The bytes of medium tensors in this batch, and about the most in any recent one.
    medium_bytes: [usize; 2],
    unpacked: usize,
    is_short_of_descriptors: bool,
}

impl Pool {
    /// Leases `length` bytes that nobody else is using. Their contents are arbitrary.
    pub fn lease(&mut self, length: usize) -> io::Result<Lease> {
        if length >= LARGE && self.unpacked < MOST_UNPACKED {
            self.unpacked += 1;
            return self.lease_unpacked(length);
        }
        let is_small = length < SMALL;
        let wanted = if is_small {
            LARGE
        } else {
            self.medium_bytes[0] += length.next_multiple_of(ALIGNMENT);
            LARGE.max(self.medium_bytes[0]).max(self.medium_bytes[1])
        };
        if let Some(lease) = if is_small { &mut self.small } else { &mut self.medium }.add(length) {
            return Ok(lease);
        }
        let hold = self.take(wanted, true)?;
        let packing = Packing { hold: Arc::downgrade(&hold), filled: length.next_multiple_of(ALIGNMENT) };
        if is_small {
            (self.small, self.small_hold) = (packing, Some(Arc::clone(&hold)));
        } else {
            self.medium = packing;
        }
        Ok(hold.lease(0..length))
    }

    /// As [`lease`](Self::lease), in a slab that is free again as soon as this one tensor is.
    pub fn lease_unpacked(&mut self, length: usize) -> io::Result<Lease> {
        Ok(self.take(length, false)?.lease(0..length))
    }

    /// Holds the smallest free slab that fits, or a new one.
    fn take(&mut self, length: usize, is_packed: bool) -> io::Result<Arc<Hold>> {
        let is_free = |kept: &Kept| kept.slab.holds() == 0 && kept.slab.file.is_some();
        let mut kept = loop {
            let fitting =
                self.kept.iter().enumerate().rev().filter(|(_, kept)| {
                    is_free(kept) && (length..=length.saturating_mul(4)).contains(&kept.slab.capacity)
                });
            let Some((index, kept)) = fitting.min_by_key(|(_, kept)| kept.slab.capacity) else {
                // Where sizes vary, a new slab takes the place of one that was a little too small.
                let outgrown = |kept: &Kept| is_free(kept) && (length / 2..length).contains(&kept.slab.capacity);
                if let Some(index) = self.kept.iter().position(outgrown) {
                    self.discard(index);
                }
                break self.create(length)?;
            };
            // Another worker may have inherited it too.
            if kept.slab.header().holds.compare_exchange(0, 1, AcqRel, Relaxed).is_ok() {
                break self.kept.remove(index);
            }
        };
        kept.slab.header().is_packed.store(is_packed, Relaxed);
        kept.used = Some(self.batch);
        let hold = kept.hold();
        self.kept.push(kept);
        while self.kept.len() > if self.is_short_of_descriptors { 2 * ALWAYS_KEPT } else { MOST_KEPT } {
            self.discard(0);
        }
        Ok(hold)
    }

    /// It has room for a somewhat larger tensor. Pages that are never written take no memory.
    fn create(&mut self, length: usize) -> io::Result<Kept> {
        let capacity = length.checked_add(length / 4 + 2 * HEADER_BYTES).ok_or(io::ErrorKind::OutOfMemory)?;
        let file = memfd_create("stoker-batch", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, (capacity / HEADER_BYTES * HEADER_BYTES) as u64)?;
        // A forked worker may start with the half that the training process's batches hold.
        self.is_short_of_descriptors = share_of_descriptors(&file) >= 0.7;
        let slab = Slab::map(file, true)?;
        slab.header().holds.store(1, Release);
        Ok(Kept { slab: Arc::new(slab), hold: Weak::new(), used: None })
    }

    /// How many of its slabs this process holds.
    pub fn held(&self) -> usize {
        self.kept.iter().filter(|kept| kept.hold.strong_count() > 0).count()
    }

    /// Whether a lease that this process goes on holding could use up its descriptors.
    pub fn is_short_of_descriptors(&self) -> bool {
        self.is_short_of_descriptors
    }

    /// Tells a worker's pool that a batch is done. The worker may be `prefetched` batches ahead of training.
    pub fn end_batch(&mut self, prefetched: u64) {
        let [latest, recent] = self.medium_bytes;
        (self.medium_bytes, self.unpacked) = ([0, latest.max(recent - recent / 8)], 0);
        self.batch += 1;
        let oldest = self.batch.saturating_sub(prefetched + IDLE_BATCHES[usize::from(self.bytes() > KEPT_BYTES)]);
        for index in (0..self.kept.len()).rev() {
            let kept = &mut self.kept[index];
            if self.small_hold.as_ref().is_some_and(|hold| Arc::ptr_eq(&hold.slab, &kept.slab)) {
                kept.used = Some(self.batch);
            } else if kept.slab.is_retired() || kept.used.is_some_and(|used| used < oldest) {
                self.discard(index);
            }
        }
    }

    /// Takes over the hold that another process [shared](Lease::share), as a lease of the whole slab.
    pub fn receive(&mut self, file: OwnedFd) -> io::Result<Lease> {
        // It arrived without this flag, and must not leak into the programs that the script starts.
        fcntl_setfd(&file, FdFlags::CLOEXEC)?;
        let inode = fstat(&file)?.st_ino;
        let mut kept = match self.kept.iter().position(|kept| kept.slab.inode == inode) {
            Some(index) => self.kept.remove(index),
            None => {
                let keeps_file = share_of_descriptors(&file) < 0.5;
                Kept { slab: Arc::new(Slab::map(file, keeps_file)?), hold: Weak::new(), used: None }
            }
        };
        let whole = 0..kept.slab.capacity;
        let lease = match kept.hold.upgrade().filter(|hold| !hold.is_forked()) {
            Some(hold) => {
                let lease = hold.lease(whole);
                kept.slab.header().holds.fetch_sub(1, AcqRel);
                lease
            }
            None => kept.hold().lease(whole),
        };
        self.discard_if(|kept| kept.slab.is_retired());
        self.kept.push(kept);
        Ok(lease)
    }

    /// Tells the training process's pool that its workers have ended. What they held will never be free.
    pub fn end_pass(&mut self) {
        self.discard_if(|kept| kept.slab.holds() > u32::from(kept.hold.strong_count() > 0));
        while self.kept.len() > MOST_KEPT || (self.bytes() > KEPT_BYTES && self.kept.len() > ALWAYS_KEPT) {
            self.discard(0);
        }
    }

    /// Retires all its slabs.
    pub fn clear(&mut self) {
        self.discard_if(|_| true);
    }

    /// What has left the pool since the last call. The caller chooses when to wait for it to be freed.
    pub fn take_discarded(&mut self) -> Discarded {
        std::mem::take(&mut self.discarded)
    }

    fn bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.slab.capacity).sum()
    }

    fn discard(&mut self, index: usize) {
        let kept = self.kept.remove(index);
        kept.slab.retire();
        self.discarded.0.push(kept);
    }

    fn discard_if(&mut self, is_unwanted: impl Fn(&Kept) -> bool) {
        for index in (0..self.kept.len()).rev() {
            if is_unwanted(&self.kept[index]) {
                self.discard(index);
            }
        }
    }
}

/// How much of the process's limit is in use. A new descriptor gets the lowest free number.
fn share_of_descriptors(newest: &OwnedFd) -> f64 {
    f64::from(newest.as_raw_fd()) / getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as f64
}
