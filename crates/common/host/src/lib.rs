//! What this machine has: cores, memory, and the folders that Stoker keeps things in.

mod allocator;
mod expiry;
mod folders;
mod memory;
mod size;

pub use allocator::{keep_freed_memory, release_freed_memory};
pub use expiry::{CACHE_LIFETIME, cache_parts, expire_cache};
pub use folders::{cache_folder, default_cache_limit, lasting_folder, state_folder, with_short_path};
pub use memory::{available_memory, memory_field, total_memory};
use rustix::thread::{CpuSet, sched_getaffinity};
pub use size::{format_size, parse_size};

/// The cores that this process may use: its affinity mask, cut down to its cgroup's quota.
pub fn usable_cores() -> Vec<usize> {
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    let mask = sched_getaffinity(None).ok();
    (0..CpuSet::MAX_CPU).filter(|&core| mask.as_ref().is_none_or(|mask| mask.is_set(core))).take(count).collect()
}

/// Such as "1 core" or "2 cores".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
