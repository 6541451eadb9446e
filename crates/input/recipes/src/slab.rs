//! Batch memory that a worker fills and the training process reads, used again once both have let go.
//!
//! Fresh shared pages cost more than computing a sample from the cache. A slab is a `memfd`, so the size of
//! `/dev/shm` doesn't matter. Its last page counts the leases on it, in every process, so that torch itself can map
//! a batch from its start.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, Once};

use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};

/// The most bytes of slabs that a process keeps for reuse, beyond the [`ALWAYS_KEPT`] latest.
pub const KEPT_BYTES: usize = 512 << 20;
/// A worker cycles through this many: two prefetched batches, the one in training, and the one before it.
const ALWAYS_KEPT: usize = 4;
/// Each kept slab holds a file descriptor.
const MOST_KEPT: usize = 64;
const HEADER_BYTES: usize = 4096;

/// How many times this process and its ancestors have forked.
static FORKS: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
struct Header {
    leases: AtomicU32,
    /// It will never be free again, so nobody should keep it.
    retired: AtomicBool,
}

struct Slab {
    inode: u64,
    mapping: NonNull<u8>,
    capacity: usize,
}

// SAFETY: the header is atomic, and the rest is only reached through the raw address of a lease.
unsafe impl Send for Slab {}
// SAFETY: as above.
unsafe impl Sync for Slab {}

impl Slab {
    fn map(file: &OwnedFd) -> io::Result<Self> {
        let stat = fstat(file)?;
        let capacity = (stat.st_size as usize).checked_sub(HEADER_BYTES).ok_or(io::ErrorKind::InvalidData)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let mapping =
            unsafe { mmap(std::ptr::null_mut(), HEADER_BYTES + capacity, access, MapFlags::SHARED, file, 0) }?;
        Ok(Self { inode: stat.st_ino, mapping: NonNull::new(mapping.cast()).expect("mmap succeeded"), capacity })
    }

    fn header(&self) -> &Header {
        // SAFETY: the last page is mapped while `self` lives, and any bytes that it holds were written atomically.
        unsafe { self.mapping.add(self.capacity).cast().as_ref() }
    }

    /// Maps the pages in one call, which is several times cheaper than a fault for each. Old kernels refuse.
    fn populate(&self, length: usize) {
        // SAFETY: the range is within the mapping, and its contents don't change.
        let _ = unsafe { madvise(self.mapping.as_ptr().cast(), length, Advice::LinuxPopulateWrite) };
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: every lease holds the slab, so nothing points into the mapping any more.
        let _ = unsafe { munmap(self.mapping.as_ptr().cast(), HEADER_BYTES + self.capacity) };
    }
}

/// Keeps a slab's contents from being overwritten.
pub struct Lease {
    slab: Arc<Slab>,
    /// A received lease has none if descriptors are scarce, so that a script can keep any number of batches.
    file: Option<Arc<OwnedFd>>,
    forks: u64,
}

impl Lease {
    fn new(slab: Arc<Slab>, file: Option<Arc<OwnedFd>>) -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, SeqCst);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler only touches an atomic.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(count_fork), None, None) });
        Self { slab, file, forks: FORKS.load(SeqCst) }
    }

    /// The start of its memory, aligned to 4096 bytes.
    pub fn address(&self) -> *mut u8 {
        self.slab.mapping.as_ptr()
    }

    /// Whether it has the descriptor that sharing and exporting take.
    pub fn can_be_shared(&self) -> bool {
        self.file.is_some()
    }

    /// Adds a lease, for the one process that will [`receive`](Pool::receive) the descriptor.
    pub fn share(&self) -> Option<BorrowedFd<'_>> {
        let file = self.file.as_ref()?;
        self.slab.header().leases.fetch_add(1, AcqRel);
        Some(file.as_fd())
    }

    /// The descriptor, for processes that will map it and count no lease. The memory is never reused after this.
    pub fn export(&self) -> Option<BorrowedFd<'_>> {
        self.share().inspect(|_| self.slab.header().retired.store(true, Release))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if FORKS.load(SeqCst) == self.forks {
            self.slab.header().leases.fetch_sub(1, AcqRel);
        } else {
            // A fork copied this lease without counting it, and the other process may still read the batch.
            self.slab.header().retired.store(true, Release);
        }
    }
}

struct Kept {
    slab: Arc<Slab>,
    file: Arc<OwnedFd>,
    /// A fork doesn't copy the page tables of shared memory, so each process populates its own.
    populated_by: u32,
}

impl Kept {
    fn new(file: OwnedFd) -> io::Result<Self> {
        Ok(Self { slab: Arc::new(Slab::map(&file)?), file: Arc::new(file), populated_by: 0 })
    }

    fn is_free(&self) -> bool {
        self.slab.header().leases.load(Acquire) == 0
    }
}

/// The slabs that a process made or received, oldest first. A forked worker inherits its parent's, and so reuses
/// those of the epoch before.
#[derive(Default)]
pub struct Pool(Vec<Kept>);

impl Pool {
    /// Leases at least `length` bytes that nobody else is using. Their contents are arbitrary.
    pub fn lease(&mut self, length: usize) -> io::Result<Lease> {
        let take = |Kept { slab, .. }: &Kept| {
            (length..=length * 4 + HEADER_BYTES).contains(&slab.capacity)
                && slab.header().leases.compare_exchange(0, 1, AcqRel, Relaxed).is_ok()
        };
        let mut kept = match self.0.iter().rposition(take) {
            Some(index) => self.0.remove(index),
            None => self.create(length)?,
        };
        if std::mem::replace(&mut kept.populated_by, std::process::id()) != kept.populated_by {
            kept.slab.populate(length);
        }
        let lease = Lease::new(Arc::clone(&kept.slab), Some(Arc::clone(&kept.file)));
        self.keep(kept);
        Ok(lease)
    }

    fn create(&mut self, length: usize) -> io::Result<Kept> {
        // With batches of ever-changing sizes, each worker would otherwise hoard its whole allowance.
        let mut free = self.0.iter().filter(|kept| kept.is_free()).count();
        self.0.retain(|kept| {
            let surplus = free > ALWAYS_KEPT && kept.is_free();
            free -= usize::from(surplus);
            !surplus
        });
        let file = memfd_create("stoker-batch", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, (HEADER_BYTES + length.next_multiple_of(HEADER_BYTES)) as u64)?;
        let kept = Kept::new(file)?;
        kept.slab.header().leases.store(1, Release);
        Ok(kept)
    }

    /// Takes over the lease that another process [shared](Lease::share).
    pub fn receive(&mut self, file: OwnedFd) -> io::Result<Lease> {
        // It arrived without this flag, and must not leak into the programs that the script starts.
        fcntl_setfd(&file, FdFlags::CLOEXEC)?;
        let inode = fstat(&file)?.st_ino;
        let kept = match self.0.iter().position(|kept| kept.slab.inode == inode) {
            Some(index) => self.0.remove(index),
            None => Kept::new(file)?,
        };
        // A new descriptor gets the lowest free number, so the number says how many are in use.
        let plenty = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
        let file = ((kept.file.as_raw_fd() as u64) < plenty).then(|| Arc::clone(&kept.file));
        let lease = Lease::new(Arc::clone(&kept.slab), file);
        self.keep(kept);
        Ok(lease)
    }

    fn keep(&mut self, kept: Kept) {
        self.0.retain(|kept| !kept.slab.header().retired.load(Acquire));
        self.0.push(kept);
        let mut bytes: usize = self.0.iter().map(|kept| kept.slab.capacity).sum();
        while self.0.len() > MOST_KEPT || (bytes > KEPT_BYTES && self.0.len() > ALWAYS_KEPT) {
            bytes -= self.0.remove(0).slab.capacity;
        }
    }
}
