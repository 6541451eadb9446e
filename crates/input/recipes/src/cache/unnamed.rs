//! The transient cache's one file, which has no name. The kernel frees it when its last process ends, however that ends.
//!
//! It has a header, the table of [`Seen`], and then a [`Segment`]. Other processes of the run open it through `/proc`, at
//! the path that its maker leaves in a *note*.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use rustix::rand::{GetRandomFlags, getrandom};
use stoker_host::segment::{BLOCK, Segment};

use super::seen::Seen;

struct Unnamed {
    file: File,
    /// Random. A descriptor's number may come to stand for one of the user's files, which must not be written to.
    token: u64,
    /// Its maker's, which decides the layout.
    limit: u64,
}

/// The parts of the file that `note` names, or else of a new one on the disk of `folder`, with a path that opens it.
pub(super) fn open(folder: &Path, limit: u64, note: Option<&Path>) -> io::Result<(Segment, PathBuf, Seen)> {
    let Unnamed { file, limit, .. } = Unnamed::open(folder, limit, note)?;
    let other = file.try_clone()?;
    // By way of the other descriptor, so that it shows if either has come to stand for another file.
    let path = format!("/proc/self/fd/{}", other.as_raw_fd()).into();
    let seen = Seen::new(other, BLOCK, limit);
    Ok((Segment::new(file, BLOCK + Seen::bytes_for(limit)), path, seen))
}

impl Unnamed {
    fn open(folder: &Path, limit: u64, note: Option<&Path>) -> io::Result<Self> {
        let Some(note) = note else { return Self::create(folder, limit) };
        if let Ok(noted) = Self::noted(note) {
            return Ok(noted);
        }
        let own = Self::create(folder, limit)?;
        // Making a link writes its text in one step, and fails for all but one of the processes that try.
        let text = format!("{} /proc/{}/fd/{}", own.token, std::process::id(), own.file.as_raw_fd());
        if symlink(&text, note).is_err() {
            if let Ok(noted) = Self::noted(note) {
                return Ok(noted);
            }
            // Its maker has ended.
            let _ = fs::remove_file(note).and_then(|()| symlink(&text, note));
        }
        Ok(own)
    }

    fn create(folder: &Path, limit: u64) -> io::Result<Self> {
        let (file, mut token) = (tempfile::tempfile_in(folder)?, [0; 8]);
        getrandom(&mut token, GetRandomFlags::empty())?;
        file.write_all_at([token, limit.to_le_bytes()].as_flattened(), 0)?;
        Ok(Self { file, token: u64::from_le_bytes(token), limit })
    }

    fn noted(note: &Path) -> io::Result<Self> {
        let text = fs::read_link(note)?;
        let parts = text.to_str().and_then(|text| text.split_once(' '));
        let parts = parts.and_then(|(token, path)| Some((token.parse::<u64>().ok()?, path)));
        let (expected, path) = parts.ok_or(io::ErrorKind::InvalidData)?;
        // Even opening a pipe or a device has effects.
        if !fs::metadata(path)?.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let (file, mut words) = (File::options().read(true).write(true).open(path)?, [[0; 8]; 2]);
        file.read_exact_at(words.as_flattened_mut(), 0)?;
        let [token, limit] = words.map(u64::from_le_bytes);
        (token == expected).then_some(Self { file, token, limit }).ok_or(io::ErrorKind::NotFound.into())
    }
}
