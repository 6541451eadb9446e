//! One budget of threads and memory for all the processes of a run.
//!
//! Each core, and each share of memory, is a byte of one file, and using it means holding a lock on that byte. The
//! kernel drops the locks of a process that dies, so nothing leaks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::thread::CpuSet;

/// The memory that extra threads may use between them for large images.
pub const MEMORY: usize = 512 << 20;
/// What each extra thread may use without asking.
pub const MEMORY_PER_THREAD: usize = 16 << 20;

/// The cores of an elastic job; otherwise 0.
static GRANT: AtomicUsize = AtomicUsize::new(0);

/// Bounds all the threads that prepare input in this process, from now on.
pub fn set_grant(cores: usize) {
    GRANT.store(cores, Relaxed);
}

/// The last that was set.
pub fn grant() -> Option<usize> {
    Some(GRANT.load(Relaxed)).filter(|&cores| cores > 0)
}

/// A process's view of the budget.
pub struct Budget {
    path: PathBuf,
    cores: Vec<usize>,
}

/// A part of the budget, given back when dropped.
pub struct Claim(File);

impl Budget {
    /// Joins the budget kept in the file at `path`. Processes with different `cores` compete only for those in common.
    pub fn new(path: PathBuf, cores: Vec<usize>) -> Self {
        Self { path, cores }
    }

    /// How many cores this process could use.
    pub fn cores(&self) -> usize {
        grant().unwrap_or(self.cores.len())
    }

    /// A core, if one is free.
    pub fn claim_core(&self) -> Option<Claim> {
        grant().map_or_else(|| self.claim(self.cores.iter().copied(), 1), |cores| self.claim(0..cores, 1))
    }

    /// At least `bytes` of [`MEMORY`], if that much is free.
    pub fn claim_memory(&self, bytes: usize) -> Option<Claim> {
        let shares = CpuSet::MAX_CPU..CpuSet::MAX_CPU + MEMORY / MEMORY_PER_THREAD;
        self.claim(shares, bytes.div_ceil(MEMORY_PER_THREAD))
    }

    fn claim(&self, candidates: impl Iterator<Item = usize>, count: usize) -> Option<Claim> {
        // These locks belong to the open file, so a claim that opens its own also excludes this process's others.
        let claim = Claim(File::options().write(true).create(true).truncate(false).open(&self.path).ok()?);
        let taken = candidates.filter(|&byte| claim.lock(libc::F_WRLCK, byte, 1)).take(count).count();
        (taken == count).then_some(claim)
    }
}

impl Claim {
    fn lock(&self, kind: libc::c_int, start: usize, length: usize) -> bool {
        let range = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: start as libc::off_t,
            l_len: length as libc::off_t,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and the command only reads `range`.
        unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLK, &range) == 0 }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing is not enough if a fork has copied the descriptor. A length of 0 means the whole file.
        self.lock(libc::F_UNLCK, 0, 0);
    }
}
