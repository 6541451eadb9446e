//! How many cores a process may use just now.

use std::fs;
use std::path::Path;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

/// The CPUs in the affinity mask of a process; by default, of this one.
pub fn allowed_cpus(process: Option<i32>) -> Vec<u32> {
    let Ok(mask) = sched_getaffinity(process.and_then(Pid::from_raw)) else { return Vec::new() };
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).map(|cpu| cpu as u32).collect()
}

/// Its mask, cut down to the quotas of its cgroups. It is `None` once the process has gone.
pub fn usable_cores(process: Option<i32>) -> Option<u32> {
    let name = process.map_or("self".into(), |id| id.to_string());
    let cgroups = fs::read_to_string(format!("/proc/{name}/cgroup")).unwrap_or_default();
    let allowed = Some(allowed_cpus(process).len() as u32).filter(|&count| count > 0)?;
    Some(quota(Path::new("/sys/fs/cgroup"), &cgroups).map_or(allowed, |quota| quota.min(allowed)))
}

/// The lowest from each cgroup up to its root, of which a container sees only some. It is rounded down, since a
/// thread that is throttled keeps the others spinning.
pub fn quota(root: &Path, cgroups: &str) -> Option<u32> {
    let read = |folder: &Path, file| fs::read_to_string(folder.join(file)).ok();
    let of_group = |controllers: &str, group: &Path| {
        let text = match controllers {
            "" => read(&root.join(group), "cpu.max")?,
            _ => {
                let folder = root.join("cpu").join(group);
                read(&folder, "cpu.cfs_quota_us")? + " " + &read(&folder, "cpu.cfs_period_us")?
            }
        };
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        u32::try_from(numbers.next()??.checked_div(numbers.next()??)?.max(1)).ok()
    };
    let lines = cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    lines
        .filter(|(controllers, _)| controllers.is_empty() || controllers.split(',').any(|name| name == "cpu"))
        .flat_map(|(controllers, path)| Path::new(path).ancestors().filter_map(|group| of_group(controllers, group)))
        .min()
}
