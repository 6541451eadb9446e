//! Memory, within the limits of this process's cgroups.

use crate::cgroups::Cgroups;
use crate::proc::Fields;

/// What the machine could give without swapping.
pub fn available_memory() -> Option<u64> {
    within_limits("MemAvailable")
}

/// All that there is.
pub fn total_memory() -> Option<u64> {
    within_limits("MemTotal")
}

fn within_limits(field: &str) -> Option<u64> {
    let bytes = Fields::read("/proc/meminfo").ok()?.bytes(field)?;
    Some(Cgroups::of(None).memory_limit().map_or(bytes, |limit| limit.min(bytes)))
}
