//! Has large temporaries reuse their pages, whichever library allocates them.
//!
//! glibc maps each large block afresh, and gives back the top of its heap as soon as a batch's samples are freed. A
//! fault for each page then costs more than most operators. So while a [`PageReuse`] lives, freed memory stays in the
//! heap, up to a limit.

use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::allocator::{self, LARGEST_ADAPTIVE_BLOCK};
use crate::proc::Fields;

/// What glibc may keep of its own accord.
const ADAPTIVE_LIMIT: usize = 2 * LARGEST_ADAPTIVE_BLOCK;
/// The work between two looks at the heap. A look walks its free blocks, so a slow one lengthens this.
const LOOK_EVERY: Duration = Duration::from_millis(50);
const WORK_PER_LOOK: u32 = 500;
/// Less work than this can't have touched enough pages to matter.
const LITTLE_WORK: Duration = Duration::from_millis(5);
/// glibc is likely to keep this much anyway.
const LITTLE_MEMORY: usize = 4 << 20;
/// No work fills memory faster, so a short piece can't have used all that was kept.
const MOST_BYTES_PER_NANOSECOND: usize = 2;

static USERS: AtomicUsize = AtomicUsize::new(0);
/// The least [`Idle`] memory since the heap was last trimmed.
static LEAST_IDLE: AtomicI64 = AtomicI64::new(i64::MAX);
/// How much of the growth since then is left from other work, and so says nothing of this work's temporaries.
static LEFT_OVER: AtomicUsize = AtomicUsize::new(0);

/// Keeps freed memory for reuse until the last of these is dropped.
pub struct PageReuse {
    limit: usize,
    /// Nanoseconds of work, in all and when the next look is due.
    worked: AtomicU64,
    next_look: AtomicU64,
    /// The free bytes at the heap's top at the last look, and their sum over the pieces of work since it was taken.
    kept: AtomicUsize,
    reused: AtomicUsize,
}

impl PageReuse {
    /// Keeps about `limit` free bytes at most, and reuses blocks of up to half of that.
    pub fn new(limit: usize) -> Self {
        let limit = limit.max(ADAPTIVE_LIMIT);
        USERS.fetch_add(1, Relaxed);
        if LEAST_IDLE.load(Relaxed) == i64::MAX {
            idle();
        }
        allocator::keep_at_top(limit);
        allocator::map_blocks_from(LARGEST_ADAPTIVE_BLOCK);
        let next_look = AtomicU64::new(LOOK_EVERY.as_nanos() as u64);
        Self { limit, worked: 0.into(), next_look, kept: 0.into(), reused: 0.into() }
    }

    /// Says that the work from here on is of another kind than before.
    pub fn start_other_work(&self) {
        LEFT_OVER.store(idle().growth, Relaxed);
    }

    /// Does `work`, whose largest blocks come from the heap too. Those of other code are mapped as usual.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        allocator::map_blocks_from(self.limit / 2);
        let start = Instant::now();
        let result = work();
        let end = Instant::now();
        allocator::map_blocks_from(LARGEST_ADAPTIVE_BLOCK);
        let took = (end - start).as_nanos() as u64;
        let worked = self.worked.fetch_add(took, Relaxed) + took;
        let refilled = (took as usize).saturating_mul(MOST_BYTES_PER_NANOSECOND);
        self.reused.fetch_add(self.kept.load(Relaxed).min(refilled), Relaxed);
        if worked >= self.next_look.load(Relaxed) {
            let Idle { growth, at_top } = idle();
            // glibc would have reused the rest by itself.
            let kept = growth.saturating_sub(LEFT_OVER.load(Relaxed)).min(at_top);
            let pause = LOOK_EVERY.max(end.elapsed() * WORK_PER_LOOK).min(LOOK_EVERY * 20);
            self.next_look.store(worked + pause.as_nanos() as u64, Relaxed);
            self.kept.store(if (LITTLE_MEMORY..=self.limit).contains(&kept) { kept } else { 0 }, Relaxed);
            (growth > self.limit).then(trim);
        }
        result
    }

    /// Roughly the bytes that would have been given back after each piece of work and faulted in again by the next,
    /// since the last call. It is 0 until that is at least `least`.
    pub fn take_reused(&self, least: usize) -> usize {
        if self.reused.load(Relaxed) < least { 0 } else { self.reused.swap(0, Relaxed) }
    }
}

impl Drop for PageReuse {
    fn drop(&mut self) {
        if USERS.fetch_sub(1, Relaxed) == 1 {
            allocator::keep_at_top(ADAPTIVE_LIMIT);
            if *self.worked.get_mut() > LITTLE_WORK.as_nanos() as u64 && idle().growth > ADAPTIVE_LIMIT {
                trim();
            }
        }
    }
}

/// Resident memory that is in none of the allocator's blocks. glibc's own limit misses the free blocks that lie below
/// one in use.
struct Idle {
    /// Other allocators' memory is idle too, so only its growth says anything.
    growth: usize,
    at_top: usize,
}

fn idle() -> Idle {
    let resident = Fields::read("/proc/self/status").ok().and_then(|status| status.bytes("RssAnon"));
    let (in_use, at_top) = allocator::bytes_in_use_and_at_top().unwrap_or_default();
    let bytes = resident.map_or(0, |resident| resident as i64 - in_use as i64);
    Idle { growth: bytes.saturating_sub(LEAST_IDLE.fetch_min(bytes, Relaxed)).max(0) as usize, at_top }
}

fn trim() {
    allocator::release_freed_memory();
    LEAST_IDLE.store(i64::MAX, Relaxed);
    LEFT_OVER.store(0, Relaxed);
    idle();
}
