//! One budget of threads and memory for all the processes of a run.
//!
//! Each core, and each share of memory, is a byte of a file, and using it means holding a lock on that byte. The
//! kernel drops the locks of a process that dies, so nothing leaks.
//!
//! For each try the kernel walks all the locks of a file, and other processes wait meanwhile. So the cores are in
//! small *groups*, with a file each, and a claim looks at only a few groups, starting where it last succeeded.

use std::fmt::Display;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The memory that extra threads may use between them for large images.
pub const MEMORY: usize = 512 << 20;
/// What each extra thread may use without asking.
pub const MEMORY_PER_THREAD: usize = 16 << 20;

/// The cores with numbers in one such range are a group.
const GROUP: usize = 16;
const GROUPS_PER_CLAIM: usize = 2;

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
    /// Where among the cores the next search starts.
    next: AtomicUsize,
}

/// A part of the budget, given back when dropped.
pub struct Claim(File);

impl Budget {
    /// Joins the budget kept in files whose names start with `path`. Processes with different `cores` compete only for
    /// those in common.
    pub fn new(path: PathBuf, cores: Vec<usize>) -> Self {
        // A loader's workers have neighbouring ids, and should start in different groups.
        Self { path, cores, next: AtomicUsize::new(std::process::id() as usize * (GROUP + 1)) }
    }

    /// How many cores this process could use.
    pub fn cores(&self) -> usize {
        grant().unwrap_or(self.cores.len())
    }

    /// A core, if one is free. With many cores it may miss one, which a later call will find.
    pub fn claim_core(&self) -> Option<Claim> {
        let granted = grant();
        let count = granted.unwrap_or(self.cores.len());
        let core_at = |position: usize| if granted.is_some() { position % count } else { self.cores[position % count] };
        let start = self.next.load(Relaxed);
        let mut positions = (start..start + count).peekable();
        // The group that it starts in the middle of is one more.
        for _ in 0..=GROUPS_PER_CLAIM {
            let group = core_at(*positions.peek()?) / GROUP;
            let claim = self.open(group)?;
            while let Some(position) = positions.next_if(|&position| core_at(position) / GROUP == group) {
                let is_ours = claim.lock(libc::F_WRLCK, core_at(position) % GROUP, 1);
                self.next.store((position + usize::from(!is_ours)) % count, Relaxed);
                if is_ours {
                    return Some(claim);
                }
            }
        }
        None
    }

    /// At least `bytes` of [`MEMORY`], if that much is free.
    pub fn claim_memory(&self, bytes: usize) -> Option<Claim> {
        let (claim, count) = (self.open("memory")?, bytes.div_ceil(MEMORY_PER_THREAD));
        let taken = (0..MEMORY / MEMORY_PER_THREAD).filter(|&byte| claim.lock(libc::F_WRLCK, byte, 1)).take(count);
        (taken.count() == count).then_some(claim)
    }

    /// These locks belong to the open file, so a claim that opens its own also excludes this process's others.
    fn open(&self, part: impl Display) -> Option<Claim> {
        let mut path = self.path.clone().into_os_string();
        path.push(format!("-{part}"));
        File::options().write(true).create(true).truncate(false).open(path).ok().map(Claim)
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
