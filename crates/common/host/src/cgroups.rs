//! The limits that a process's cgroups set, in version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

use procfs_core::{FromRead, ProcessCGroup, ProcessCGroups};

/// Those that one process is in.
pub struct Cgroups<'a> {
    root: &'a Path,
    groups: Vec<ProcessCGroup>,
}

fn read(folder: &Path, file: &str) -> Option<String> {
    fs::read_to_string(folder.join(file)).ok()
}

impl Cgroups<'_> {
    /// By default, of this process.
    pub fn of(process: Option<i32>) -> Self {
        let name = process.map_or("self".into(), |id| id.to_string());
        let groups = ProcessCGroups::from_file(format!("/proc/{name}/cgroup")).map_or(Vec::new(), |groups| groups.0);
        Self { root: "/sys/fs/cgroup".as_ref(), groups }
    }

    /// The folders of a controller, from each group up to its root, and whether each is of version 2. A container sees
    /// only some of them.
    fn folders(&self, controller: &str) -> impl Iterator<Item = (PathBuf, bool)> {
        let applies = move |group: &&ProcessCGroup| {
            group.controllers.is_empty() || group.controllers.iter().any(|name| name == controller)
        };
        self.groups.iter().filter(applies).flat_map(move |group| {
            let is_unified = group.controllers.is_empty();
            let root = if is_unified { self.root.into() } else { self.root.join(controller) };
            Path::new(group.pathname.trim_start_matches('/')).ancestors().map(move |it| (root.join(it), is_unified))
        })
    }

    /// The lowest, in cores. It is rounded down, since a thread that is throttled keeps the others spinning.
    pub fn cpu_quota(&self) -> Option<usize> {
        let quota = |(folder, is_unified): (PathBuf, bool)| {
            let text = match is_unified {
                true => read(&folder, "cpu.max")?,
                false => read(&folder, "cpu.cfs_quota_us")? + " " + &read(&folder, "cpu.cfs_period_us")?,
            };
            let mut numbers = text.split_whitespace().map(|word| word.parse::<usize>().ok());
            Some(numbers.next()??.checked_div(numbers.next()??)?.max(1))
        };
        self.folders("cpu").filter_map(quota).min()
    }

    fn memory_limit_files(&self) -> impl Iterator<Item = PathBuf> {
        let name = |is_unified| if is_unified { "memory.max" } else { "memory.limit_in_bytes" };
        self.folders("memory").map(move |(folder, is_unified)| folder.join(name(is_unified)))
    }

    /// The lowest, in bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        self.memory_limit_files().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroups<'a>(root: &'a Path, text: &str) -> Cgroups<'a> {
        Cgroups { root, groups: ProcessCGroups::from_read(text.as_bytes()).unwrap().0 }
    }

    #[test]
    fn limits_are_looked_for_up_to_each_root() {
        let root = Path::new("/sys/fs/cgroup");
        let files = Vec::from_iter(cgroups(root, "4:memory:/job\n1:cpu:/other\n0::/a/b\n").memory_limit_files());
        let expected = [
            "memory/job/memory.limit_in_bytes",
            "memory/memory.limit_in_bytes",
            "a/b/memory.max",
            "a/memory.max",
            "memory.max",
        ];
        assert_eq!(files, expected.map(|file| root.join(file)));
    }

    #[test]
    fn the_lowest_quota_above_a_cgroup_counts() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        };
        let quota = |text: &str| cgroups(folder.path(), text).cpu_quota();
        write("pod/cpu.max", "250000 100000\n");
        write("pod/box/cpu.max", "max 100000\n");
        write("small/cpu.max", "20000 100000\n");
        assert_eq!(["0::/pod/box\n", "0::/small", "0::/other"].map(quota), [Some(2), Some(1), None]);
        // In a container under version 1, its own group is at the root, and keeps its name from outside.
        write("cpu/cpu.cfs_period_us", "100000\n");
        for (text, cores) in [("-1\n", None), ("300000\n", Some(3))] {
            write("cpu/cpu.cfs_quota_us", text);
            assert_eq!(quota("5:memory:/x\n4:cpu,cpuacct:/docker/abc\n"), cores);
        }
    }
}
