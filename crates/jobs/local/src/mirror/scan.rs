//! The files of a copy, which a job may be changing meanwhile.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::UNIX_EPOCH;

use stoker_model::Time;
use walkdir::{DirEntry, WalkDir};

use super::about;
use super::manifest::Stamp;

/// Deeper than this, a folder has a link that leads back into it.
const MOST_LEVELS: usize = 32;

#[derive(Clone, Copy)]
pub struct Found {
    pub stamp: Stamp,
    /// Its last write, where the file system doesn't say.
    pub created: Time,
}

#[derive(Default)]
pub struct Scan {
    pub files: BTreeMap<String, Found>,
    /// When a file was last made, renamed or deleted.
    pub rearranged: (i64, i64),
    /// The first thing that could not be looked at. A file that seems to be gone may then be there.
    pub error: Option<String>,
}

impl Scan {
    pub fn of(root: &Path) -> Self {
        let (mut scan, mut entries) = (Self::default(), WalkDir::new(root).follow_links(true).into_iter());
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if !scan.add(root, &entry) && entry.file_type().is_dir() => entries.skip_current_dir(),
                Ok(_) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    // Without a cause, it is a link that leads back up.
                    scan.note(&path, error.into_io_error().unwrap_or_else(too_deep));
                }
            }
        }
        scan
    }

    fn note(&mut self, path: &Path, error: io::Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            self.error.get_or_insert(about(path, error).to_string());
        }
    }

    /// Gives whether to look inside it.
    fn add(&mut self, root: &Path, entry: &DirEntry) -> bool {
        let path = entry.path();
        let Some(name) = path.strip_prefix(root).ok().and_then(Path::to_str) else {
            self.error.get_or_insert(format!("the name of {path:?} is not UTF-8"));
            return false;
        };
        let Ok(found) = path.metadata().map_err(|error| self.note(path, error)) else { return false };
        let stamp = Stamp::of(&found);
        if found.is_file() {
            let created = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            self.files
                .insert(name.into(), Found { stamp, created: created.map_or(stamp.time(), |it| it.as_secs_f64()) });
        } else if found.is_dir() {
            if name.matches('/').count() > MOST_LEVELS {
                self.note(path, too_deep());
                return false;
            }
            self.rearranged = self.rearranged.max(stamp.modified);
        }
        true
    }
}

fn too_deep() -> io::Error {
    io::Error::other(format!("it is over {MOST_LEVELS} folders deep"))
}

/// Whether any process has the file open for writing, also in a container or through a mapping. The kernel then refuses
/// a lease. The caller must block SIGIO, which comes if a writer opens the file in the instant that this has one.
pub fn is_being_written(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        // SAFETY: the descriptor is open, and closing it gives the lease up.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) };
        result != 0 && io::Error::last_os_error().kind() == ErrorKind::WouldBlock
    })
}
