//! This machine's files.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::entry::Entry;
use crate::error::Error;
use crate::pin::{Pin, changed};
use crate::store::{Reader, Store};

pub struct Local {
    /// Relative paths keep their meaning if the script changes its folder later.
    base: PathBuf,
}

impl Local {
    pub fn new() -> Self {
        Self { base: std::env::current_dir().unwrap_or_default() }
    }

    fn resolve(&self, path: &[u8]) -> PathBuf {
        self.base.join(OsStr::from_bytes(path))
    }

    /// Of the file at `path`, or `None` if it is a folder or nothing.
    fn metadata(&self, path: &[u8]) -> Result<Option<fs::Metadata>, Error> {
        match fs::metadata(self.resolve(path)) {
            Ok(file) if file.is_file() => Ok(Some(file)),
            Ok(other) if !other.is_dir() => Err(Error::bad("it is a pipe or a device, which can't be read twice")),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error.into()),
            _ => Ok(None),
        }
    }
}

fn entry(file: &fs::Metadata) -> Entry {
    let stamp = [file.ino() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Entry::new(file.len(), Some(stamp.map(i64::to_le_bytes).as_flattened()))
}

/// What every write alters, and no rename, link or change of mode does.
fn contents(file: &fs::Metadata) -> Entry {
    Entry::new(file.len(), Some([file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes).as_flattened()))
}

fn check(file: &fs::Metadata, pin: &Pin) -> Result<(), Error> {
    pin.check_local(contents(file), [file.ino(), (file.ctime() as u64) << 32 | file.ctime_nsec() as u64])
}

/// Fails in place of giving bytes that were read after a write to the file.
struct Unchanged {
    file: fs::File,
    contents: Entry,
    position: u64,
}

impl Read for Unchanged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.position += count as u64;
        let is_over = count == 0 && self.position == self.contents.size;
        if is_over || contents(&self.file.metadata()?) == self.contents { Ok(count) } else { Err(changed().into()) }
    }
}

struct Walk<'a> {
    found: &'a mut dyn FnMut(&[u8], Entry),
    /// The folders that it is inside, so that a link back to one of them is not followed.
    inside: Vec<(u64, u64)>,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Path, prefix: &[u8], depth: usize) -> Result<(), Error> {
        let unreadable = |error: io::Error| Error::bad(format!("{} can't be listed: {error}", folder.display()));
        let metadata = fs::metadata(folder).map_err(unreadable)?;
        if self.inside.contains(&(metadata.dev(), metadata.ino())) {
            return Ok(());
        }
        self.inside.push((metadata.dev(), metadata.ino()));
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let kind = entry.file_type().map_err(unreadable)?;
            // A broken link is listed, so that reading it fails by name.
            let target = kind.is_symlink().then(|| fs::metadata(entry.path()).ok()).flatten();
            let kind = target.map_or(kind, |target| target.file_type());
            let path = [prefix, entry.file_name().as_bytes()].concat();
            if kind.is_file() || kind.is_symlink() {
                (self.found)(&path, Entry::default());
            } else if kind.is_dir() && depth > 1 && path != b"lost+found" {
                self.visit(&entry.path(), &[&path[..], b"/"].concat(), depth - 1)?;
            }
        }
        self.inside.pop();
        Ok(())
    }
}

impl Store for Local {
    fn stat(&self, path: &[u8]) -> Result<Option<Entry>, Error> {
        Ok(self.metadata(path)?.as_ref().map(entry))
    }

    fn identify(&self, path: &[u8], pin: &Pin) -> Result<Entry, Error> {
        let file = self.metadata(path)?.ok_or_else(|| pin.missing())?;
        check(&file, pin).map(|()| entry(&file))
    }

    fn list(&self, folder: &[u8], depth: usize, found: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error> {
        let folder = self.resolve(folder);
        if folder.is_dir() { Walk { found, inside: Vec::new() }.visit(&folder, b"", depth) } else { Ok(()) }
    }

    fn open(self: Arc<Self>, path: &[u8], start: u64, _end: Option<u64>, pin: Arc<Pin>) -> Result<Reader, Error> {
        let mut file = fs::File::open(self.resolve(path))
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { pin.missing() } else { error.into() })?;
        let metadata = file.metadata()?;
        check(&metadata, &pin)?;
        if start > 0 {
            file.seek(SeekFrom::Start(start))?;
        }
        Ok(Box::new(Unchanged { file, contents: contents(&metadata), position: start }))
    }

    fn name(&self, path: &[u8]) -> String {
        String::from_utf8_lossy(path).into()
    }

    fn is_remote(&self) -> bool {
        false
    }
}
