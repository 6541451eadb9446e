//! Batch memory that a worker fills and the training process reads, used again once both have let go.
//!
//! Fresh shared pages cost more than computing a sample from the cache. A *slab* is a `memfd`, so the size of
//! `/dev/shm` doesn't matter. A [`Lease`] is the part of one that a tensor uses, and a process's leases on one slab
//! share a *hold*. The slab's last page counts the holds in every process, so that torch itself can map a batch from
//! its start. A [`Pool`] reuses a slab that nobody holds.
//!
//! A slab that will not be reused is *retired*. Its last holder gives back each page that no lease covers, so a
//! script that keeps one tensor of a batch does not keep the others.

mod pool;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, Once};

use rustix::fs::fstat;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::param::page_size;

pub use pool::{Discarded, KEPT_BYTES, LARGE, Pool};

const HEADER_BYTES: usize = 4096;
/// A bit of the count of holds.
const RETIRED: u32 = 1 << 31;
/// Pages are mapped and given back in runs of at least this many bytes.
const RUN: usize = 64 << 10;

/// How many times this process and its ancestors have forked.
static FORKS: AtomicU64 = AtomicU64::new(0);

fn forks() -> u64 {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, SeqCst);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler only touches an atomic.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(count_fork), None, None) });
    FORKS.load(SeqCst)
}

#[repr(C)]
struct Header {
    holds: AtomicU32,
    /// Whether several tensors may lie in it.
    is_packed: AtomicBool,
}

struct Slab {
    inode: u64,
    /// A received slab has none if descriptors are scarce, so that a script can keep any number of batches.
    file: Option<OwnedFd>,
    mapping: NonNull<u8>,
    capacity: usize,
    /// How much is in the page tables, and since which fork: a child gets none of them.
    populated: AtomicUsize,
    populated_since: AtomicU64,
}

// SAFETY: the header is atomic, and the rest is only reached through the raw address of a lease.
unsafe impl Send for Slab {}
// SAFETY: as above.
unsafe impl Sync for Slab {}

impl Slab {
    fn map(file: OwnedFd, keeps_file: bool) -> io::Result<Self> {
        let stat = fstat(&file)?;
        let capacity = (stat.st_size as usize).checked_sub(HEADER_BYTES).ok_or(io::ErrorKind::InvalidData)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let mapping =
            unsafe { mmap(std::ptr::null_mut(), HEADER_BYTES + capacity, access, MapFlags::SHARED, &file, 0) }?;
        Ok(Self {
            inode: stat.st_ino,
            file: keeps_file.then_some(file),
            mapping: NonNull::new(mapping.cast()).expect("mmap succeeded"),
            capacity,
            populated: AtomicUsize::new(0),
            populated_since: AtomicU64::new(forks()),
        })
    }

    fn header(&self) -> &Header {
        // SAFETY: the last page is mapped while `self` lives, and any bytes that it holds were written atomically.
        unsafe { self.mapping.add(self.capacity).cast().as_ref() }
    }

    fn holds(&self) -> u32 {
        self.header().holds.load(Acquire)
    }

    fn is_retired(&self) -> bool {
        self.holds() & RETIRED != 0
    }

    fn retire(&self) {
        self.header().holds.fetch_or(RETIRED, AcqRel);
    }

    /// Frees the whole pages in `range`, in every process that maps them.
    ///
    /// # Safety
    /// No lease in any process covers a byte of `range`, or ever will.
    unsafe fn give_back(&self, range: Range<usize>) {
        let (start, end) = (range.start.next_multiple_of(page_size()), range.end / page_size() * page_size());
        if start < end {
            // SAFETY: the pages are within the mapping and before its header, and the caller vouches for the rest.
            let _ = unsafe { madvise(self.mapping.add(start).as_ptr().cast(), end - start, Advice::LinuxRemove) };
        }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // The workers of other loaders may have inherited a mapping, which would keep the pages for as long as they live.
        if self.holds() == RETIRED {
            // SAFETY: nobody holds it, and nobody takes a retired slab.
            unsafe { self.give_back(0..self.capacity) };
        }
        // SAFETY: every lease holds the slab, so nothing points into the mapping any more.
        let _ = unsafe { munmap(self.mapping.as_ptr().cast(), HEADER_BYTES + self.capacity) };
    }
}

/// One of the holds that a slab's header counts.
struct Hold {
    slab: Arc<Slab>,
    forks: u64,
    /// How many leases cover each range. After a fork it is left alone, since its lock may have been copied while held.
    leased: Mutex<BTreeMap<(usize, usize), usize>>,
}

impl Hold {
    /// The header counts it already.
    fn new(slab: Arc<Slab>) -> Arc<Self> {
        Arc::new(Self { slab, forks: forks(), leased: Mutex::default() })
    }

    /// Whether a fork has copied it without counting it, so that another process may read what this one has dropped.
    fn is_forked(&self) -> bool {
        self.forks != forks()
    }

    /// For a range that something keeps from being given back meanwhile.
    fn lease(self: &Arc<Self>, range: Range<usize>) -> Lease {
        if !self.is_forked() {
            *self.leased.lock().unwrap().entry((range.start, range.end)).or_default() += 1;
        }
        Lease { hold: Arc::clone(self), range }
    }

    /// For a range that has not been used.
    fn lease_unused(self: &Arc<Self>, range: Range<usize>) -> Option<Lease> {
        if self.is_forked() || range.end > self.slab.capacity {
            return None;
        }
        let mut leased = self.leased.lock().unwrap();
        (!self.slab.is_retired()).then(|| {
            *leased.entry((range.start, range.end)).or_default() += 1;
            Lease { hold: Arc::clone(self), range }
        })
    }

    /// Frees what no lease covers, if the slab is retired and this is its last hold.
    fn compact(&self) {
        if self.is_forked() {
            return;
        }
        let (mut gaps, mut covered) = (Vec::new(), 0);
        let leased = self.leased.lock().unwrap();
        if self.slab.holds() != RETIRED | 1 {
            return;
        }
        for &(start, end) in leased.keys().chain([&(self.slab.capacity, self.slab.capacity)]) {
            gaps.extend((start >= covered + RUN).then_some(covered..start));
            covered = covered.max(end);
        }
        drop(leased);
        // SAFETY: no other process holds the slab. A retired slab gets no lease on unused bytes, and any other new
        // lease is read only where one that is listed lies.
        gaps.into_iter().for_each(|gap| unsafe { self.slab.give_back(gap) });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.is_forked() {
            self.slab.retire();
        } else {
            self.slab.header().holds.fetch_sub(1, AcqRel);
        }
    }
}

/// Keeps some of a slab's bytes from being overwritten.
pub struct Lease {
    hold: Arc<Hold>,
    range: Range<usize>,
}

impl Lease {
    /// The start of its memory, aligned to 64 bytes.
    pub fn address(&self) -> *mut u8 {
        self.hold.slab.mapping.as_ptr().wrapping_add(self.range.start)
    }

    /// Where it lies in its slab.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// Names its slab, in every process.
    pub fn inode(&self) -> u64 {
        self.hold.slab.inode
    }

    /// Whether other tensors may lie in its slab.
    pub fn is_packed(&self) -> bool {
        self.hold.slab.header().is_packed.load(Relaxed)
    }

    /// All of its slab, which is what a process sends and receives.
    pub fn whole(&self) -> Self {
        self.hold.lease(0..self.hold.slab.capacity)
    }

    /// The bytes at `range` in its slab, if it covers them.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        let is_covered = self.range.start <= range.start && range.start <= range.end && range.end <= self.range.end;
        is_covered.then(|| self.hold.lease(range))
    }

    /// Maps its pages in one call, which is several times cheaper than a fault for each. Old kernels refuse.
    pub fn populate(&self) {
        let slab = &self.hold.slab;
        if slab.populated_since.swap(forks(), Relaxed) != forks() {
            slab.populated.store(0, Relaxed);
        }
        let end = self.range.end.next_multiple_of(RUN);
        let start = slab.populated.fetch_max(end, Relaxed);
        if start < end {
            let length = end.min(slab.capacity) - start;
            // SAFETY: the range is within the mapping, and its contents don't change.
            let _ = unsafe { madvise(slab.mapping.add(start).as_ptr().cast(), length, Advice::LinuxPopulateWrite) };
        }
    }

    /// The descriptor that sharing and exporting give, if this process has one.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.hold.slab.file.as_ref().map(AsFd::as_fd)
    }

    /// Adds a hold, for the one process that will [`receive`](Pool::receive) the descriptor.
    pub fn share(&self) -> Option<BorrowedFd<'_>> {
        self.descriptor().inspect(|_| _ = self.hold.slab.header().holds.fetch_add(1, AcqRel))
    }

    /// The descriptor, for processes that will map it and count no hold. The memory is never reused after this.
    pub fn export(&self) -> Option<BorrowedFd<'_>> {
        self.share().inspect(|_| self.hold.slab.retire())
    }

    /// Whether dropping it may unmap or free many pages, which takes milliseconds. Otherwise it only counts.
    pub fn is_slow_to_drop(&self) -> bool {
        let (slab, is_last) = (&self.hold.slab, Arc::strong_count(&self.hold) == 1);
        (is_last && Arc::strong_count(slab) == 1) || (self.range.len() >= RUN && slab.is_retired())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.hold.is_forked() {
            return;
        }
        let (mut leased, key) = (self.hold.leased.lock().unwrap(), (self.range.start, self.range.end));
        if let Some(count @ 2..) = leased.remove(&key) {
            leased.insert(key, count - 1);
        }
        drop(leased);
        if self.range.len() >= RUN {
            self.hold.compact();
        }
    }
}
