//! The cache as a container sees it. Its image is not trusted with the pixels of other work, nor to write any for it.
//!
//! Containers share a cache only if they have the same image, folder and mounts, and so can read the same files anyway.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::SystemTime;

use stoker_diagnostic::Diagnostic;
use stoker_model::digest;

use crate::launch::Mount;

const FOLDER: &str = "containers-1";
/// Each may be as large as the machine's own, so only this many are kept that no container is using.
const MOST_IDLE: usize = 3;

/// Makes a container's own cache, and gives the mounts that put it wherever the machine's would be seen.
pub(super) fn mounts(image: &str, folder: &Path, others: &[Mount]) -> io::Result<Vec<Mount>> {
    let Some(cache) = stoker_host::cache_folder() else { return Ok(Vec::new()) };
    let seen = Vec::from_iter(others.iter().map(|mount| (&mount.source, &mount.target)));
    let own = cache.join(FOLDER).join(digest(format!("{:?}", (image, folder, seen)).as_bytes()));
    let made = claim(&own);
    // Where there is no cache, there is none to hide.
    let Ok(real) = fs::canonicalize(&cache) else { return Ok(Vec::new()) };
    let mut targets = Vec::from_iter(others.iter().filter_map(|mount| mount.shows(&real)));
    match made {
        Ok(()) => targets.push(cache.clone()),
        Err(_) if targets.is_empty() => {}
        Err(error) => {
            let why = format!("a mount holds the cache, {}, which can't be hidden from the container", cache.display());
            let hint = "set STOKER_HOME to a folder outside the mounts";
            return Err(Diagnostic::unavailable(why).source(error).hint(hint).into());
        }
    }
    delete_idle(&cache.join(FOLDER));
    Ok(Vec::from_iter(targets.into_iter().map(|target| Mount { source: own.clone(), target, writable: true })))
}

/// Marks it as in use until this process, which supervises one container, ends.
fn claim(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let handle = File::open(folder)?;
    let _ = handle.lock_shared();
    handle.set_modified(SystemTime::now())?;
    std::mem::forget(handle);
    Ok(())
}

fn delete_idle(caches: &Path) {
    let idle = |entry: fs::DirEntry| {
        // The caches of other engines' containers have other names, and no lock.
        entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit).then_some(())?;
        let handle = File::open(entry.path()).ok()?;
        handle.try_lock().ok()?;
        Some((Reverse(handle.metadata().ok()?.modified().ok()?), entry.path()))
    };
    let mut idle = Vec::from_iter(fs::read_dir(caches).into_iter().flatten().flatten().filter_map(idle));
    idle.sort();
    for (_, path) in idle.into_iter().skip(MOST_IDLE) {
        let _ = fs::remove_dir_all(path);
    }
}
