//! What is known of a copy's files and of the store's.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stoker_model::Time;

const NAME: &str = "manifest-2.json";
/// For each file, its remote version, and its local size and time in seconds and nanoseconds.
const FIRST_NAME: &str = "manifest-1.json";
type FirstFormat = BTreeMap<String, (u64, (u64, i64, i64))>;

/// Differs when a local file has been written to or replaced.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// In seconds and nanoseconds.
    pub modified: (i64, i64),
    pub inode: Option<u64>,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { size: file.len(), modified: (file.mtime(), file.mtime_nsec()), inode: Some(file.ino()) }
    }

    pub fn matches(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
            && self.inode.zip(other.inode).is_none_or(|(one, other)| one == other)
    }

    pub fn time(&self) -> Time {
        self.modified.0 as f64 + self.modified.1 as f64 / 1e9
    }
}

/// A file when the copy and the store last agreed on it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    /// The store's.
    pub version: u64,
    pub stamp: Stamp,
    /// A job wrote it here, so its time can be compared with the others'.
    pub was_written: bool,
    /// When the job's deletion of it became safe to repeat in the store.
    pub deleted_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    /// When it was first seen open.
    pub since: Time,
    /// Its last write before the last look, unless it has been open for as long as only a log is.
    pub modified: Option<(i64, i64)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub files: BTreeMap<String, Known>,
    /// The files beside the copy that have been uploaded.
    pub beside: BTreeMap<String, Stamp>,
    /// For a model, the versions that the store had when the job started, which it may replace.
    pub replaceable: Option<BTreeMap<String, u64>>,
    /// The files that the job had open for writing at the last look.
    pub open: BTreeMap<String, Opened>,
    /// The sizes that files with new names had when their upload was last begun, until one is stored.
    pub offered: BTreeMap<String, u64>,
    /// The digests of uploads whose answers were lost. The store may have taken any of them.
    pub unconfirmed: BTreeMap<String, Vec<u64>>,
    /// A job has been given the copy, and what it left has not been looked at.
    pub is_in_use: bool,
    /// Why the running job's last round of uploads failed.
    pub trouble: Option<String>,
}

impl Manifest {
    /// One that is damaged counts as empty. Files are then compared by their contents, so none is lost.
    pub fn load(folder: &Path) -> io::Result<Self> {
        let read = |name| match fs::read(folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some),
        };
        if let Some(bytes) = read(NAME)? {
            return Ok(serde_json::from_slice(&bytes).unwrap_or_default());
        }
        let first: FirstFormat = read(FIRST_NAME)?.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let files = first.into_iter().map(|(name, (version, (size, seconds, nanoseconds)))| {
            let stamp = Stamp { size, modified: (seconds, nanoseconds), inode: None };
            (name, Known { version, stamp, was_written: false, deleted_at: None })
        });
        Ok(Self { files: files.collect(), ..Self::default() })
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let partial = folder.join("partial-manifest");
        let mut file = File::create(&partial)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        fs::rename(partial, folder.join(NAME))?;
        let _ = fs::remove_file(folder.join(FIRST_NAME));
        Ok(())
    }

    /// Whether a local file is as it was when it was last moved.
    pub fn has(&self, name: &str, stamp: &Stamp) -> bool {
        self.files.get(name).is_some_and(|known| known.stamp.matches(stamp))
    }

    /// Notes that a local file is the store's `version`.
    pub fn agree(&mut self, name: &str, version: u64, stamp: Stamp, was_written: bool) {
        self.unconfirmed.remove(name);
        self.offered.remove(name);
        self.files.insert(name.into(), Known { version, stamp, was_written, deleted_at: None });
    }
}
