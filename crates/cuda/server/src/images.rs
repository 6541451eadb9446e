//! Kernel binaries on disk, by their SHA-256, so that each crosses the network once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ring::digest::{SHA256, digest};

/// Past this, those used longest ago are deleted.
const MOST_BYTES: u64 = 4 << 30;

fn path(folder: &Path, hash: &[u8]) -> PathBuf {
    folder.join(String::from_iter(hash.iter().take(32).map(|byte| format!("{byte:02x}"))))
}

/// A damaged file counts as none.
pub fn find(folder: &Path, hash: &[u8]) -> Option<Vec<u8>> {
    let image = fs::read(path(folder, hash)).ok().filter(|image| digest(&SHA256, image).as_ref() == hash)?;
    let _ = File::open(path(folder, hash)).and_then(|file| file.set_modified(SystemTime::now()));
    Some(image)
}

/// Under the hash of what arrived, so that no client can plant a binary for another.
pub fn keep(folder: &Path, image: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(image)?;
    draft.persist(path(folder, digest(&SHA256, image).as_ref()))?;
    let describe = |entry: fs::DirEntry| entry.metadata().and_then(|it| Ok((it.modified()?, it.len(), entry.path())));
    let mut files = Vec::from_iter(fs::read_dir(folder)?.flatten().flat_map(describe));
    files.sort();
    let mut total = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        total += bytes;
        if total > MOST_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
