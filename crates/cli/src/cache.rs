//! The cache as the command sees it: what is in it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What Stoker put in the cache folder.
pub fn contents(folder: &Path) -> Vec<PathBuf> {
    stoker_host::cache_parts(folder, &["pixels", "checks", "containers", "expiry", "kernels", "graphs"])
}

/// The bytes that a folder takes on disk.
pub fn disk_usage(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| disk_usage(&entry.path())).sum()
        }
        metadata => metadata.map_or(0, |metadata| metadata.blocks() * 512),
    }
}
