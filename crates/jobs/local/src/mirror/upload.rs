//! Repeats a job's writes and deletions in the store, and never replaces or deletes a version that the job did not have.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Seek};
use std::time::{Duration, Instant};

use stoker_model::now;
use stoker_storage::{Entry, Error};

use super::manifest::{Known, Stamp};
use super::rotation::{self, Deleted, State, Written};
use super::scan::{Found, Scan};
use super::{Direction, OpenCopy, about};

/// Before a larger file is sent, the store is asked whether that would be in vain.
const SMALL: u64 = 1 << 20;
/// This many files are opened before the first is sent, so a job that deletes them meanwhile leaves a whole checkpoint.
const OPENED_AHEAD: usize = 200;
const SAVE_EVERY: Duration = Duration::from_secs(1);
const MOST_UNCONFIRMED: usize = 16;
/// Seconds after which a job that closed a file is taken to have gone on.
pub const SURE_AFTER: f64 = 30.0;
/// Seconds for which a task leaves a deleted checkpoint in the store, while its peers upload their parts of the next.
pub const PEER_LAG: f64 = 120.0;

/// What the store has, where a local file is to go.
pub enum Stored {
    Same,
    /// Nothing, or a version that this copy has had.
    Earlier,
    Other(Entry),
}

enum Sent {
    Done,
    /// It was written to meanwhile.
    Changed,
    Conflict(Entry),
}

/// What one round of uploads has to tell the next.
#[derive(Default)]
pub struct Uploads {
    pub count: usize,
    /// The job is running, and may begin its next save at any time.
    pub is_live: bool,
    /// The files whose names another writer has taken, as they were then, with what the store has.
    pub conflicts: BTreeMap<String, (Stamp, Entry)>,
    /// These changed faster than they could be sent, so they are copied first.
    restless: BTreeSet<String>,
}

pub fn digest(mut reader: impl Read) -> io::Result<u64> {
    let (mut hasher, mut block) = (DefaultHasher::new(), vec![0; 256 << 10]);
    loop {
        match reader.read(&mut block)? {
            0 => return Ok(hasher.finish()),
            count => hasher.write(&block[..count]),
        }
    }
}

fn digest_of(mut file: &File) -> io::Result<u64> {
    file.rewind().and_then(|()| digest(file))
}

impl OpenCopy<'_> {
    pub(super) fn has_peers(&self) -> bool {
        self.mirror.node.as_ref().is_some_and(|node| node.has_peers)
    }

    /// The files that the store lacks, in the order of writing, so that one which names the latest checkpoint follows it.
    pub(super) fn unsent(&self, scan: &Scan) -> Vec<(String, Stamp)> {
        let unsent = scan.files.iter().filter(|(name, found)| !self.manifest.has(name, &found.stamp));
        let mut unsent = Vec::from_iter(unsent.map(|(name, found)| (name.clone(), found.stamp)));
        unsent.sort_by_key(|(_, stamp)| stamp.modified);
        unsent
    }

    fn may_replace(&self, name: &str, found: Option<Entry>) -> bool {
        let Some(Entry { version, .. }) = found else { return true };
        self.manifest.files.get(name).is_some_and(|known| known.version == version)
            || (self.mirror.direction == Direction::Model
                && self.manifest.replaceable.as_ref().is_none_or(|versions| versions.get(name) == Some(&version)))
    }

    /// Two writers that wrote the same bytes are no conflict. The manifest learns what this finds out.
    pub(super) fn compare(&mut self, name: &str, source: &File, stamp: Stamp) -> io::Result<Stored> {
        let target = self.remote.file(name);
        let Some(found) = target.look_up()?.filter(|&found| !self.may_replace(name, Some(found))) else {
            return Ok(Stored::Earlier);
        };
        let unconfirmed = self.manifest.unconfirmed.get(name).cloned().unwrap_or_default();
        if found.size != stamp.size && unconfirmed.is_empty() {
            return Ok(Stored::Other(found));
        }
        let theirs = digest(target.open(0)?)?;
        if found.size == stamp.size && theirs == digest_of(source)? {
            self.manifest.agree(name, target.version_read(), stamp, true);
            Ok(Stored::Same)
        } else if unconfirmed.contains(&theirs) {
            self.manifest.agree(name, target.version_read(), Stamp { size: found.size, ..Stamp::default() }, true);
            Ok(Stored::Earlier)
        } else {
            Ok(Stored::Other(found))
        }
    }

    /// `source` is the file that had `stamp`, or a copy of it.
    fn send(&mut self, name: &str, source: &File, stamp: Stamp, is_whole: &dyn Fn() -> bool) -> io::Result<Sent> {
        let target = self.remote.file(name);
        for look_first in [stamp.size > SMALL, true, true] {
            match if look_first { self.compare(name, source, stamp)? } else { Stored::Earlier } {
                Stored::Same => return Ok(Sent::Done),
                Stored::Other(found) => return Ok(Sent::Conflict(found)),
                Stored::Earlier => {}
            }
            let was_offered = Cell::new(false);
            let condition = |found| {
                let holds = self.may_replace(name, found) && is_whole();
                was_offered.set(was_offered.get() || holds);
                holds
            };
            let result = target.replace_if(source, &condition);
            let result = result.and_then(|is_stored| if is_stored { target.look_up() } else { Ok(None) });
            if let Ok(Some(stored)) = result {
                self.manifest.agree(name, stored.version, stamp, true);
                return Ok(Sent::Done);
            } else if !is_whole() {
                return Ok(Sent::Changed);
            } else if was_offered.get() {
                let digests = self.manifest.unconfirmed.entry(name.into()).or_default();
                // The first may have been taken, and all later ones refused because of it.
                digests.truncate(MOST_UNCONFIRMED);
                digests.push(digest_of(source)?);
            }
            result?;
        }
        Ok(Sent::Changed)
    }

    fn send_file(&mut self, name: &str, file: &File, stamp: Stamp, uploads: &Uploads) -> io::Result<Sent> {
        let is_whole = move || file.metadata().is_ok_and(|now| Stamp::of(&now).matches(&stamp));
        if let Some((_, theirs)) = uploads.conflicts.get(name).filter(|it| it.0.matches(&stamp))
            && self.remote.file(name).look_up()? == Some(*theirs)
        {
            return Ok(Sent::Conflict(*theirs));
        }
        if !uploads.restless.contains(name) {
            return self.send(name, file, stamp, &is_whole);
        }
        let copy = self.copy_of(file)?;
        if is_whole() { self.send(name, &copy, stamp, &|| true) } else { Ok(Sent::Changed) }
    }

    /// Copies the files that replace stored ones, if there are several and the disk has ample room, so that the job's
    /// next save can't come between their uploads. Gives nothing if it has begun already.
    fn freeze(&self, files: &[(String, Stamp)]) -> Option<BTreeMap<String, File>> {
        let files = Vec::from_iter(files.iter().filter(|it| self.replaces(&it.0)));
        let room = rustix::fs::statvfs(&self.folder).map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
        if files.len() < 2 || files.iter().map(|it| it.1.size).sum::<u64>() > room / 4 {
            return Some(BTreeMap::new());
        }
        let sources = Vec::from_iter(files.iter().map(|it| File::open(self.local(&it.0))));
        let mut copies = BTreeMap::new();
        for ((name, stamp), source) in files.into_iter().zip(sources) {
            let Ok(source) = source else { continue };
            copies.extend(self.copy_of(&source).ok().map(|copy| (name.clone(), copy)));
            source.metadata().ok().filter(|now| Stamp::of(now).matches(stamp))?;
        }
        Some(copies)
    }

    fn copy_of(&self, mut file: &File) -> io::Result<File> {
        let mut copy = tempfile::tempfile_in(&self.folder)?;
        io::copy(&mut file, &mut copy)?;
        copy.set_permissions(file.metadata()?.permissions())?;
        Ok(copy)
    }

    /// Gives whether the store has them all now. A file that can't be read holds up no other.
    pub(super) fn upload(
        &mut self,
        files: &[(String, Stamp)],
        uploads: &mut Uploads,
        is_stopped: &dyn Fn() -> bool,
    ) -> io::Result<bool> {
        let (mut result, mut saved_at) = (Ok(true), Instant::now());
        let mut has_replaced = false;
        'all: for files in files.chunks(OPENED_AHEAD) {
            let Some(frozen) = (if uploads.is_live { self.freeze(files) } else { Some(BTreeMap::new()) }) else {
                result = result.map(|_| false);
                break;
            };
            let opened = Vec::from_iter(files.iter().map(|(name, _)| File::open(self.local(name))));
            for ((name, stamp), file) in files.iter().zip(opened) {
                // Once a part of a save has replaced the stored one, the others must follow.
                let is_left = is_stopped() && !has_replaced;
                has_replaced |= !is_left && self.replaces(name);
                let sent = match file {
                    _ if is_left => Ok(Sent::Changed),
                    _ if frozen.contains_key(name) && !uploads.conflicts.contains_key(name) => {
                        self.send(name, &frozen[name], *stamp, &|| true)
                    }
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Sent::Changed),
                    Err(error) => Err(about(&self.local(name), error)),
                    Ok(file) => self.send_file(name, &file, *stamp, uploads),
                };
                uploads.conflicts.remove(name);
                result = result.map(|is_complete| is_complete && matches!(sent, Ok(Sent::Done)));
                match sent {
                    Ok(Sent::Done) => uploads.count += 1,
                    Ok(Sent::Changed) => drop(uploads.restless.insert(name.clone())),
                    Ok(Sent::Conflict(theirs)) => drop(uploads.conflicts.insert(name.clone(), (*stamp, theirs))),
                    Err(error) => {
                        let is_down =
                            matches!(error.get_ref().and_then(|it| it.downcast_ref()), Some(Error::Unavailable(_)));
                        result = result.and(Err(error));
                        if is_down {
                            break 'all;
                        }
                    }
                }
                if saved_at.elapsed() > SAVE_EVERY {
                    let _ = self.save();
                    saved_at = Instant::now();
                }
            }
        }
        // A full disk is no reason to hold uploads back.
        let _ = self.save();
        result
    }

    /// Whether a file is so much smaller than the one that it replaces that its writer may have died in the middle.
    pub(super) fn has_shrunk(&self, name: &str, stamp: &Stamp) -> bool {
        self.manifest.files.get(name).is_some_and(|known| stamp.size < known.stamp.size - known.stamp.size / 100)
    }

    /// How sure it is that a file is whole, while the job runs or after it has failed.
    pub(super) fn state(&self, scan: &Scan, name: &str, found: &Found) -> State {
        let is_old = now() - found.stamp.time() > SURE_AFTER && self.manifest.has(name, &found.stamp);
        match self.manifest.open.contains_key(name) {
            true => State::Open,
            false if is_old || found.stamp.modified < scan.rearranged => State::Finished,
            false => State::Closed,
        }
    }

    /// Those of the `chosen` files that are gone from the copy and have successors there.
    pub(super) fn superseded(
        &self,
        scan: &Scan,
        chosen: impl Fn(&Known) -> bool,
        state: impl Fn(&str, &Found) -> State,
    ) -> BTreeSet<String> {
        let gone = self.manifest.files.iter().filter(|(name, known)| chosen(known) && !scan.files.contains_key(*name));
        let deleted = Vec::from_iter(gone.map(|(name, known)| Deleted {
            name,
            size: known.stamp.size,
            modified: known.was_written.then(|| known.stamp.time()),
        }));
        if deleted.is_empty() || scan.error.is_some() {
            return BTreeSet::new();
        }
        let was_written = |name: &String, found: &Found| {
            self.manifest.files.get(name).is_none_or(|known| known.was_written || !known.stamp.matches(&found.stamp))
        };
        let written = scan.files.iter().filter(|it| was_written(it.0, it.1)).map(|(name, found)| Written {
            name,
            size: found.stamp.size,
            created: found.created,
            modified: found.stamp.time(),
            state: state(name, found),
        });
        rotation::superseded(&deleted, &Vec::from_iter(written))
    }

    /// Marks the deleted files that may go from the store, which is `all` of them once the job has succeeded.
    pub(super) fn mark_deletions(&mut self, scan: &Scan, all: bool) {
        let superseded = self.superseded(scan, |_| true, |name, found| self.state(scan, name, found));
        for (name, known) in &mut self.manifest.files {
            let may_go = superseded.contains(name) || (all && scan.error.is_none() && !scan.files.contains_key(name));
            known.deleted_at = may_go.then(|| known.deleted_at.unwrap_or_else(now));
        }
    }

    /// Deletes from the store what was marked `lag` seconds ago. Its successors must be there by now.
    pub(super) fn delete_marked(&mut self, lag: f64) -> io::Result<()> {
        let due = self.manifest.files.iter().filter(|(_, known)| known.deleted_at.is_some_and(|it| it + lag <= now()));
        let due = Vec::from_iter(due.map(|(name, known)| (name.clone(), known.version)));
        if due.is_empty() {
            return Ok(());
        }
        let result = due.into_iter().try_for_each(|(name, version)| {
            let target = self.remote.file(&name);
            if fs::metadata(self.local(&name)).is_ok_and(|it| it.is_file()) {
                return Ok(());
            } else if target.look_up()?.is_some_and(|found| found.version == version) {
                target.remove()?;
            }
            self.manifest.files.remove(&name);
            Ok::<_, Error>(())
        });
        let _ = self.save();
        result.map_err(|error| io::Error::other(format!("a file that the job deleted can't be deleted there: {error}")))
    }
}
