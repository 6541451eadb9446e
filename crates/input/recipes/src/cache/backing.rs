//! Where a cache's entries are.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::ledger::RENEW_AFTER;
use super::unnamed::Unnamed;

pub(super) enum Backing {
    /// A file for each, whose modification time is its last use.
    Folder(PathBuf),
    Unnamed(Unnamed),
}

fn path(folder: &Path, hash: u128) -> PathBuf {
    folder.join(format!("{hash:032x}"))
}

impl Backing {
    pub fn contains(&self, hash: u128) -> bool {
        match self {
            Self::Folder(folder) => path(folder, hash).exists(),
            Self::Unnamed(unnamed) => unnamed.find(hash).is_some(),
        }
    }

    /// Gives `read` the file that has the entry, and where in it that is. This counts as a use.
    pub fn read<T>(&self, hash: u128, read: impl FnOnce(&File, Range<u64>) -> T) -> Option<T> {
        match self {
            Self::Folder(folder) => {
                let file = File::open(path(folder, hash)).ok()?;
                let metadata = file.metadata().ok()?;
                if matches!(metadata.modified().map(|time| time.elapsed()), Ok(Ok(age)) if age > RENEW_AFTER) {
                    let _ = file.set_modified(SystemTime::now());
                }
                Some(read(&file, 0..metadata.len()))
            }
            Self::Unnamed(unnamed) => unnamed.find(hash).map(|span| read(unnamed.file(), span)),
        }
    }

    /// Whether there was such an entry.
    pub fn remove(&self, hash: u128) -> bool {
        match self {
            Self::Folder(folder) => fs::remove_file(path(folder, hash)).is_ok(),
            Self::Unnamed(unnamed) => unnamed.remove(hash),
        }
    }

    /// Says whether it took the entry, which no reader meets until it is whole.
    pub fn add(&self, hash: u128, length: u64, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<bool> {
        match self {
            Self::Folder(folder) => {
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                write(file.as_file_mut())?;
                match file.persist_noclobber(path(folder, hash)) {
                    Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                    result => Ok(result.map(|_| true)?),
                }
            }
            Self::Unnamed(unnamed) => unnamed.add(hash, length, write),
        }
    }
}
