//! Where the cache is, and how large it may be.

use std::path::{Path, PathBuf, absolute};
use std::{env, fs};

/// The `statfs` types of NFS, SMB, CIFS, SMB2, Lustre, GPFS, BeeGFS, Ceph and AFS.
const NETWORK_FILE_SYSTEMS: [u32; 9] =
    [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x0BD0_0BD0, 0x4750_4653, 0x1983_0326, 0x00C3_6400, 0x5346_414F];

/// Under `STOKER_HOME`, or else the XDG cache folder.
pub fn folder() -> Option<PathBuf> {
    let path = |name| absolute(env::var_os(name)?).ok();
    let default = || Some(path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("stoker"));
    path("STOKER_HOME").map(|home| home.join("cache")).or_else(default)
}

/// A quarter of the available memory or a tenth of the free disk, whichever is less; or why there should be none.
pub fn default_limit(folder: &Path) -> Result<u64, String> {
    let disk = folder.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
    let disk = disk.ok_or_else(|| format!("{} can't be reached", folder.display()))?;
    if NETWORK_FILE_SYSTEMS.contains(&(disk.f_type as u32)) {
        return Err(format!("{} is on a network file system; set STOKER_HOME to a local folder", folder.display()));
    }
    Ok((disk.f_bavail * disk.f_bsize as u64 / 10).min(available_memory().unwrap_or(0) / 4))
}

/// What the machine could give without swapping, within the limits of this process's cgroups.
pub fn available_memory() -> Option<u64> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"))?;
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = limit_files(&cgroups).filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain([kibibytes.trim().parse::<u64>().ok()? << 10]).min()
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

/// Reads a size such as `500M`, in binary units.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new().with_binary().parse_size(text).map_err(|_| "expected a size such as 500M or 4G, or 0")
}

/// Writes a size for a person.
pub fn format_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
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

    #[test]
    fn sizes_are_binary() {
        assert_eq!(["0", "500M", "1.5g", "4 GiB"].map(parse_size), [0, 500 << 20, 3 << 29, 4 << 30].map(Ok));
        assert!(["", "-1", "G", "4 cows", "99999999999T"].iter().all(|text| parse_size(text).is_err()));
    }
}
