//! The cores that a process may use just now.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::cgroups::Cgroups;

/// The CPUs in the affinity mask of a process; by default, of this one.
pub fn allowed_cpus(process: Option<i32>) -> Vec<u32> {
    let Ok(mask) = sched_getaffinity(process.and_then(Pid::from_raw)) else { return Vec::new() };
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).map(|cpu| cpu as u32).collect()
}

/// A process's mask, cut down to the quotas of its cgroups. It is `None` once the process has gone.
pub fn usable_cores_of(process: Option<i32>) -> Option<Vec<usize>> {
    let quota = Cgroups::of(process).cpu_quota().unwrap_or(usize::MAX);
    let cores = Vec::from_iter(allowed_cpus(process).into_iter().take(quota).map(|cpu| cpu as usize));
    (!cores.is_empty()).then_some(cores)
}

/// Those of this process. There is at least one.
pub fn usable_cores() -> Vec<usize> {
    // The kernel refuses to give a mask that is wider than `CpuSet`.
    usable_cores_of(None).unwrap_or_else(|| (0..std::thread::available_parallelism().map_or(1, usize::from)).collect())
}
