//! Memory, within the limits of this process's cgroups.

use std::fs;
use std::path::{Path, PathBuf};

/// What the machine could give without swapping.
pub fn available_memory() -> Option<u64> {
    within_limits("MemAvailable:")
}

/// All that there is.
pub fn total_memory() -> Option<u64> {
    within_limits("MemTotal:")
}

/// The bytes on a line such as `MemTotal:  123 kB`.
pub fn memory_field(text: &str, name: &str) -> Option<u64> {
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? << 10)
}

fn within_limits(field: &str) -> Option<u64> {
    let bytes = memory_field(&fs::read_to_string("/proc/meminfo").ok()?, field)?;
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = limit_files(&cgroups).filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain([bytes]).min()
}

/// The files that may limit memory, from each cgroup up to its root. A container sees only some of them.
fn limit_files(cgroups: &str) -> impl Iterator<Item = PathBuf> {
    cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")).flat_map(|(controllers, path)| {
        let names = match controllers {
            "" => Some(("/sys/fs/cgroup", "memory.max")),
            "memory" => Some(("/sys/fs/cgroup/memory", "memory.limit_in_bytes")),
            _ => None,
        };
        Path::new(path)
            .ancestors()
            .filter_map(move |group| names.map(|(root, file)| Path::new(root).join(group).join(file)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_looked_for_up_to_each_root() {
        let files: Vec<_> = limit_files("4:memory:/job\n1:cpu:/other\n0::/a/b\n").collect();
        let expected = [
            "memory/job/memory.limit_in_bytes",
            "memory/memory.limit_in_bytes",
            "a/b/memory.max",
            "a/memory.max",
            "memory.max",
        ];
        assert_eq!(files, expected.map(|file| Path::new("/sys/fs/cgroup").join(file)));
    }
}
