//! Deletes what has gone unused in the cache, so that pixels don't long outlive the files that they came from.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, openat, statat, unlinkat};

use crate::segment::{self, Segment};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long an unused entry of the cache is kept.
pub const CACHE_LIFETIME: Duration = Duration::from_secs(7 * DAY.as_secs());
/// Looking at files and entries takes time, so each hundred of them put the next look off by a minute, up to a day.
const FILES_PER_MINUTE: u64 = 100;
/// Its modification time is when the next look is due.
const SCHEDULE: &str = "expiry-1";
/// Reaches every folder of a container's cache.
const DEPTH: u32 = 4;

/// The folders in the cache that are of these `kinds`, in any version. Anything else there is someone else's.
pub fn cache_parts(cache: &Path, kinds: &[&str]) -> Vec<PathBuf> {
    let is_part = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let parts = name.to_str().and_then(|name| name.split_once('-'));
        parts.is_some_and(|(kind, version)| kinds.contains(&kind) && version.parse::<u32>().is_ok())
    };
    fs::read_dir(cache).into_iter().flatten().flatten().filter(is_part).map(|entry| entry.path()).collect()
}

/// Deletes the pixels, results and self-checks that have been unused for [`CACHE_LIFETIME`].
pub fn expire_cache(cache: &Path) {
    // A cache with this ledger may hold pixels of images that were never files.
    if cache.join("pixels-1/ledger").exists() {
        let _ = fs::remove_dir_all(cache.join("pixels-1"));
    }
    let (now, schedule) = (SystemTime::now(), cache.join(SCHEDULE));
    if fs::metadata(&schedule).and_then(|it| it.modified()).is_ok_and(|due| (now..=now + DAY).contains(&due)) {
        return;
    }
    let oldest = now.duration_since(UNIX_EPOCH + CACHE_LIFETIME).unwrap_or_default().as_secs() as i64;
    let parts = cache_parts(cache, &["pixels", "checks", "containers"]).into_iter().flat_map(fs::canonicalize);
    let kept: u64 = parts.flat_map(|part| expire(CWD, &part, oldest, DEPTH)).sum();
    if kept >= FILES_PER_MINUTE {
        let due = now + DAY.min(Duration::from_secs(kept / FILES_PER_MINUTE * 60));
        let _ = fs::create_dir(&schedule);
        let _ = File::open(&schedule).and_then(|schedule| schedule.set_modified(due));
    }
}

/// Gives the number of files and entries that remain. It goes by descriptors, and not by paths as `walkdir` does, since a container
/// may swap a folder for a link meanwhile.
fn expire(parent: BorrowedFd, name: impl rustix::path::Arg, oldest: i64, depth: u32) -> rustix::io::Result<u64> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (folder, mut kept) = (openat(parent, name, flags, Mode::empty())?, 0);
    for entry in Dir::read_from(&folder)?.flatten().filter(|entry| ![c".", c".."].contains(&entry.file_name())) {
        let name = entry.file_name();
        let Ok(status) = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
        let is_folder = FileType::from_raw_mode(status.st_mode) == FileType::Directory;
        if is_folder && depth > 1 {
            kept += expire(folder.as_fd(), name, oldest, depth - 1).unwrap_or(0);
        }
        // A folder goes only if it is empty.
        let kind = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let is_deleted = status.st_mtime < oldest && unlinkat(&folder, name, kind).is_ok();
        kept += u64::from(!is_deleted && !is_folder);
        let is_file = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
        if is_file && !is_deleted && name.to_bytes().starts_with(segment::PREFIX.as_bytes()) {
            let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = openat(&folder, name, flags, Mode::empty());
            kept += file.map_or(0, |file| Segment::new(file.into(), 0).expire(oldest));
        }
    }
    Ok(kept)
}
