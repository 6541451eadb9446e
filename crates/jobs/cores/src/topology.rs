//! Which CPUs are threads of one core, and which share memory.

use std::fs;
use std::path::Path;

/// What the kernel schedules a thread on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    /// The kernel's number for it.
    pub id: u32,
    /// Equal for sibling threads.
    pub core: u32,
    /// Its NUMA node.
    pub node: u32,
}

/// Describes some of this machine's CPUs.
pub fn of_machine(ids: &[u32]) -> Vec<Cpu> {
    read(Path::new("/sys/devices/system/cpu"), ids)
}

/// What `root` doesn't say is taken to be a core of its own, on node 0.
pub fn read(root: &Path, ids: &[u32]) -> Vec<Cpu> {
    let describe = |&id: &u32| {
        let folder = root.join(format!("cpu{id}"));
        let siblings = fs::read_to_string(folder.join("topology/thread_siblings_list")).unwrap_or_default();
        let core = siblings.trim().split([',', '-']).next().and_then(|first| first.parse().ok());
        let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let node = names.find_map(|name| name.to_str()?.strip_prefix("node")?.parse().ok());
        Cpu { id, core: core.unwrap_or(id), node: node.unwrap_or(0) }
    };
    ids.iter().map(describe).collect()
}

/// A machine of equal nodes, numbered as Linux does: every core's first thread, and then every core's second.
pub fn uniform(nodes: u32, cores_a_node: u32, threads_a_core: u32) -> Vec<Cpu> {
    let cores = nodes * cores_a_node;
    (0..cores * threads_a_core).map(|id| Cpu { id, core: id % cores, node: id % cores / cores_a_node }).collect()
}
