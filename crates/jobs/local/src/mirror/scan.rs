//! The files of a copy, which a job may be changing meanwhile.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::UNIX_EPOCH;

use stoker_model::Time;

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
    pub trouble: Option<String>,
}

impl Scan {
    pub fn of(path: &Path) -> Self {
        let mut scan = Self::default();
        scan.visit(path, "");
        scan
    }

    fn visit(&mut self, path: &Path, name: &str) {
        match self.try_visit(path, name) {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                self.trouble.get_or_insert(about(path, error).to_string());
            }
            _ => {}
        }
    }

    fn try_visit(&mut self, path: &Path, name: &str) -> io::Result<()> {
        let found = path.metadata()?;
        let stamp = Stamp::of(&found);
        if found.is_file() {
            let created = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            self.files
                .insert(name.into(), Found { stamp, created: created.map_or(stamp.time(), |it| it.as_secs_f64()) });
        } else if found.is_dir() {
            if name.matches('/').count() > MOST_LEVELS {
                return Err(io::Error::other(format!("it is over {MOST_LEVELS} folders deep")));
            }
            self.rearranged = self.rearranged.max(stamp.modified);
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                match entry.file_name().to_str() {
                    Some(last) => self.visit(&entry.path(), format!("{name}/{last}").trim_start_matches('/')),
                    None => drop(self.trouble.get_or_insert(format!("the name of {:?} is not UTF-8", entry.path()))),
                }
            }
        }
        Ok(())
    }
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
