//! The cache as the command sees it: what is in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// What Stoker put in the cache folder.
pub fn contents(folder: &Path) -> Vec<PathBuf> {
    stoker_host::cache_parts(folder, &["pixels", "checks", "containers", "expiry", "kernels", "graphs"])
}

/// The bytes that a folder takes on disk.
pub fn disk_usage(path: &Path) -> u64 {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .flat_map(|entry| entry.metadata())
        .map(|it| it.blocks() * 512)
        .sum()
}
