//! Which files are parts of a save that is under way, or that a job died in. They go to the store together or not at all.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::OpenCopy;
use super::manifest::Stamp;
use super::rotation::{kind, number, without_digits};
use super::scan::Scan;
use super::upload::digest;

/// A file that has been open for more seconds than this is a log, and is of use however it ends.
pub const LONGEST_SAVE: f64 = 600.0;
/// A smaller file is written at once, so it is either empty or whole.
const ONE_WRITE: u64 = 64 << 10;
const LOG_EXTENSIONS: [&str; 11] =
    ["log", "txt", "csv", "tsv", "jsonl", "ndjson", "out", "err", "wandb", "lock", "pid"];
const LOG_NAMES: [&str; 7] = ["log", "events", "metrics", "history", "stdout", "stderr", "lock"];
/// One of these that is cut short says nothing of the checkpoint before it.
const PICTURES: [&str; 7] = ["png", "jpg", "jpeg", "gif", "svg", "pdf", "html"];
/// Without their digits.
const WEIGHTS: [&str; 12] =
    ["pt", "pth", "ckpt", "safetensors", "bin", "h", "keras", "npz", "pkl", "msgpack", "tar", "distcp"];

pub fn is_named_as_log(name: &str) -> bool {
    let last = without_digits(name.rsplit('/').next().unwrap_or_default()).to_lowercase();
    let last = last.trim_end_matches(['.', '-', '_']);
    last.contains("tfevents") || LOG_NAMES.contains(&last) || LOG_EXTENSIONS.contains(&kind(last).as_str())
}

/// For a zip archive, which is what PyTorch, Keras and NumPy save, whether it has the record that ends one.
fn is_whole_archive(file: &File, size: u64) -> Option<bool> {
    let has = |mark: &[u8; 4], place| {
        let mut found = [0; 4];
        file.read_exact_at(&mut found, place).is_ok() && found == *mark
    };
    has(b"PK\x03\x04", 0).then(|| has(b"PK\x05\x06", size.saturating_sub(22)))
}

impl OpenCopy<'_> {
    pub(super) fn replaces(&self, name: &str) -> bool {
        self.manifest.files.contains_key(name)
    }

    fn has_grown(&self, name: &str, stamp: &Stamp) -> bool {
        self.manifest.files.get(name).is_none_or(|known| stamp.size > known.stamp.size)
    }

    /// Whether a file that replaces a stored one looks as if its writer died in the middle of it.
    pub(super) fn looks_cut(&self, name: &str, stamp: &Stamp) -> bool {
        self.has_shrunk(name, stamp)
            && match self.manifest.open.get(name) {
                Some(opened) => stamp.time() - opened.since < LONGEST_SAVE,
                None => stamp.size == 0 || self.manifest.files[name].stamp.size > ONE_WRITE,
            }
    }

    /// Whether it is no mere continuation of the stored one.
    pub(super) fn is_rewritten(&self, name: &str, stamp: &Stamp) -> io::Result<bool> {
        if !self.has_grown(name, stamp) {
            return Ok(true);
        }
        let (stored, local) = (self.remote.file(name), File::open(self.local(name))?);
        Ok(digest(local.take(stored.stat()?.size))? != digest(stored.open(0)?)?)
    }

    /// Whether a job that failed left a file half written.
    pub(super) fn is_cut(&self, scan: &Scan, name: &str, stamp: &Stamp) -> bool {
        let opened = self.manifest.open.get(name).map(|it| it.modified);
        let was_open_to_the_end = opened == Some(Some(stamp.modified));
        if self.replaces(name) {
            return self.looks_cut(name, stamp)
                || (was_open_to_the_end && self.is_rewritten(name, stamp).unwrap_or(false));
        } else if is_named_as_log(name) || opened == Some(None) {
            return false;
        }
        let is_weights = WEIGHTS.contains(&kind(name).as_str());
        let archive = File::open(self.local(name)).ok().and_then(|file| is_whole_archive(&file, stamp.size));
        if was_open_to_the_end || (archive == Some(false) && (is_weights || opened.is_some())) {
            return true;
        }
        // It has been written since the last look, and may have been finished.
        let is_later = |other: &str, it: &Stamp| it.modified > stamp.modified && !is_named_as_log(other);
        if !(is_weights || opened.is_some()) || scan.files.iter().any(|(other, it)| is_later(other, &it.stamp)) {
            return false;
        }
        let pattern = without_digits(name);
        let known = self.manifest.files.iter().map(|(other, it)| (other, it.stamp));
        let files = known.chain(scan.files.iter().map(|(other, it)| (other, it.stamp)));
        let earlier = files.filter(|(other, _)| *other != name && without_digits(other) == pattern);
        match self.manifest.offered.get(name).copied().or(earlier.map(|(_, it)| it.size).min()) {
            Some(size) => stamp.size < size - size / 100 && (opened.is_some() || stamp.size == 0 || size > ONE_WRITE),
            None => opened.is_some() && archive.is_none(),
        }
    }

    /// Whether a closed file that the store lacks may be of the same save as an unfinished one.
    pub(super) fn is_saved_with(&self, scan: &Scan, closed: &(String, Stamp), unfinished: &(String, Stamp)) -> bool {
        let ((name, stamp), (other, its_stamp)) = (closed, unfinished);
        let opened = self.manifest.open.get(other);
        if is_named_as_log(other)
            || PICTURES.contains(&kind(other).as_str())
            || opened.is_some_and(|it| it.modified.is_none())
        {
            return false;
        }
        let began = match self.replaces(other) {
            true => opened.map_or(its_stamp.time(), |it| it.since.min(its_stamp.time())),
            false => scan.files[other].created,
        };
        let has_its_number = !number(name).is_empty() && number(name) == number(other);
        if stamp.time() <= began {
            self.replaces(name) || has_its_number
        } else {
            // Ranks write their parts at the same time.
            kind(name) == kind(other) && (has_its_number || (self.replaces(name) && !self.has_grown(other, its_stamp)))
        }
    }
}
