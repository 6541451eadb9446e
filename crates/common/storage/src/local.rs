//! This machine's files.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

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

/// Follows links, but never into a folder that it is inside already, or that `root` is.
fn walk(root: &Path, depth: usize, found: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error> {
    let start = root.join("").as_os_str().len();
    let mut report = |path: &Path| found(&path.as_os_str().as_bytes()[start..], Entry::default());
    let (mut items, mut inside) = (WalkDir::new(root).follow_links(true).max_depth(depth).into_iter(), Vec::new());
    while let Some(item) = items.next() {
        match item {
            Ok(file) if file.file_type().is_file() => report(file.path()),
            // The walker looks for a loop only at a link, and a link to a linked folder's parent leads back in without one.
            Ok(folder) if folder.file_type().is_dir() && folder.depth() < depth => {
                let identity = folder.metadata().map(|it| (it.dev(), it.ino())).map_err(unreadable)?;
                inside.truncate(folder.depth());
                if inside.contains(&identity) || (folder.depth() == 1 && folder.file_name() == "lost+found") {
                    items.skip_current_dir();
                }
                inside.push(identity);
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => match error.path() {
                // A broken link is listed, so that reading it fails by name.
                Some(link) if link.is_symlink() && !link.exists() => report(link),
                _ => return Err(unreadable(error)),
            },
        }
    }
    Ok(())
}

fn unreadable(error: walkdir::Error) -> Error {
    let folder = error.path().map_or("a folder".into(), Path::to_string_lossy);
    let cause = error.io_error().map(io::Error::to_string).unwrap_or_default();
    Error::bad(format!("{folder} can't be listed: {cause}"))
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
        if folder.is_dir() { walk(&folder, depth, found) } else { Ok(()) }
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
