//! Uploads what a job has left, and sees that nothing is lost where that fails.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stoker_diagnostic::Diagnostic;
use stoker_model::{counted, now};
use stoker_storage::Root;
use walkdir::WalkDir;

use super::saves::is_named_as_log;
use super::scan::Scan;
use super::upload::{PEER_LAG, Uploads};
use super::{ASIDE, Direction, Mirror, OpenCopy, User};

/// A peer has this long, and as long as its bytes take at [`SLOW_RATE`], to upload the same file as this task has.
const PEER_WAIT: Duration = Duration::from_secs(10);
const SLOW_RATE: u64 = 20 << 20;
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Moves a folder to any file system. Files that the store has may be left out.
fn move_tree(source: &Path, target: &Path, is_stored: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    let mut entries = WalkDir::new(source).follow_root_links(false).into_iter();
    while let Some(entry) = entries.next().transpose()? {
        let (path, kind) = (entry.path(), entry.file_type());
        let moved = PathBuf::from_iter(target.join(path.strip_prefix(source).map_err(io::Error::other)?).components());
        if fs::rename(path, &moved).is_ok() || is_stored(path) {
            kind.is_dir().then(|| entries.skip_current_dir());
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(path.read_link()?, moved)?;
        } else if kind.is_file() {
            fs::copy(path, &moved).and_then(|_| File::open(moved)?.sync_all())?;
        } else if kind.is_dir() {
            fs::create_dir(moved)?;
        }
    }
    Ok(())
}

impl OpenCopy<'_> {
    pub(super) fn conflict(&self, name: &str) -> String {
        format!("another task or job has written {} too, with other contents", self.remote.file(name).name())
    }

    /// Takes files out of the copy, to be uploaded under other names. The store's own come at the next download.
    /// Gives the URL of their folder.
    fn set_aside(&mut self, names: &[String]) -> io::Result<String> {
        let (folder, url) = self.new_aside();
        for name in names {
            let source = self.local(name);
            let last = if name.is_empty() { Path::new(source.file_name().unwrap_or_default()) } else { name.as_ref() };
            let target = folder.join(last);
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            // What a link leads to is not the copy's to move.
            fs::hard_link(source.canonicalize()?, &target).or_else(|_| fs::copy(&source, &target).map(drop))?;
            if !self.unlink_folders(name)? {
                fs::remove_file(&source)?;
                // An empty folder could be taken for a checkpoint.
                let is_inner = |folder: &&Path| folder.starts_with(&self.path) && *folder != self.path;
                let _ = source.ancestors().skip(1).take_while(is_inner).try_for_each(fs::remove_dir);
            }
            self.manifest.files.remove(name);
        }
        let _ = self.save();
        Ok(url)
    }

    /// A folder for files that are set aside, and its URL. No other writer has it.
    pub(super) fn new_aside(&self) -> (PathBuf, String) {
        let label = format!("{}-{:08x}", now() as u64, fastrand::u32(..));
        (self.folder.join("aside").join(&label), format!("{}/{label}", self.aside_url()))
    }

    fn aside_url(&self) -> String {
        let url = self.mirror.url.trim_end_matches('/');
        if self.path.is_dir() { format!("{url}/{ASIDE}") } else { format!("{url}{ASIDE}") }
    }

    /// Keeps what a failed job left half written from passing for a checkpoint, with the other files of that save.
    /// Gives whether there were such others.
    pub(super) fn set_cut_files_aside(&mut self) -> io::Result<bool> {
        let scan = Scan::of(&self.path);
        let (cut, mut others): (Vec<_>, Vec<_>) =
            self.unsent(&scan).into_iter().partition(|(name, stamp)| self.is_cut(&scan, name, stamp));
        others.retain(|file| {
            cut.iter().any(|it| self.is_saved_with(&scan, file, it))
                && match self.replaces(&file.0) {
                    true => self.is_rewritten(&file.0, &file.1).unwrap_or(true),
                    false => !is_named_as_log(&file.0),
                }
        });
        if !cut.is_empty() {
            let url = self.set_aside(&Vec::from_iter(cut.iter().chain(&others).map(|it| it.0.clone())))?;
            for name in cut.iter().map(|it| self.remote.file(&it.0).name()) {
                println!("{name} is left as it was: the job ended while it was writing that. Its part goes to {url}");
            }
            for name in others.iter().map(|it| self.remote.file(&it.0).name()) {
                println!("{name} is left as it was: the job did not finish that save. The new one goes to {url}");
            }
        }
        Ok(!others.is_empty())
    }

    pub(super) fn upload_aside(&self) -> io::Result<()> {
        let (folder, remote) = (self.folder.join("aside"), Root::new(&self.aside_url())?);
        for name in Scan::of(&folder).files.keys() {
            remote.file(name).replace_if(&File::open(folder.join(name))?, &|_| true)?;
            fs::remove_file(folder.join(name))?;
        }
        Ok(())
    }

    fn has_unsent(&self) -> bool {
        let scan = Scan::of(&self.path);
        scan.error.is_some()
            || !self.unsent(&scan).is_empty()
            || !self.unsent_beside().is_empty()
            || !Scan::of(&self.folder.join("aside")).files.is_empty()
    }

    /// One try at all that is left. A `failure` ends the job, though the store has the files.
    fn upload_rest(&mut self, uploads: &mut Uploads, failure: &mut Option<Diagnostic>) -> io::Result<()> {
        let (scan, began) = (Scan::of(&self.path), Instant::now());
        let mut is_complete = self.upload(&self.unsent(&scan), uploads, &|| false)?;
        // Ranks that save the same weights under one name are at different steps until they have all finished.
        let may_agree = |uploads: &Uploads| {
            let bytes: u64 = uploads.conflicts.values().map(|it| it.0.size).sum();
            !uploads.conflicts.is_empty() && began.elapsed() < PEER_WAIT + Duration::from_secs(bytes / SLOW_RATE)
        };
        while self.has_peers() && may_agree(uploads) {
            std::thread::sleep(PAUSE);
            is_complete = self.upload(&self.unsent(&scan), uploads, &|| false)?;
        }
        let conflicts = Vec::from_iter(std::mem::take(&mut uploads.conflicts).into_keys());
        match (conflicts.first(), &self.mirror.node) {
            (Some(name), None) => return Err(io::Error::other(self.conflict(name))),
            (Some(name), Some(_)) => {
                let url = self.set_aside(&conflicts)?;
                failure.get_or_insert(format!("{}; this task's is in {url}", self.conflict(name)).into());
                is_complete = self.unsent(&Scan::of(&self.path)).is_empty();
            }
            (None, _) => {}
        }
        self.upload_aside()?;
        // The parts of a model that lost its name must not join the other writer's.
        let complaint = self.upload_beside(failure.is_none())?;
        *failure = failure.take().or(complaint);
        let error = scan.error.or((!is_complete).then(|| "something is still writing to them".into()));
        error.map_or(Ok(()), |error| Err(io::Error::other(error)))
    }

    /// Says where the files are, once they are somewhere that outlasts the task.
    fn keep(&self) -> Option<String> {
        let Some(node) = &self.mirror.node else { return Some(format!("still in {}", self.path.display())) };
        let files =
            Scan::of(&self.path).files.into_iter().filter(|(name, found)| self.manifest.has(name, &found.stamp));
        let stored = BTreeSet::<PathBuf>::from_iter(files.map(|(name, _)| self.local(&name)));
        let keep = |unsent: &Path| {
            fs::create_dir_all(unsent)?;
            let mut private = tempfile::Builder::new();
            let folder =
                private.prefix("stoker-unsent-").permissions(fs::Permissions::from_mode(0o700)).tempdir_in(unsent)?;
            let folder = folder.keep();
            for part in ["aside", "copy"].into_iter().filter(|part| self.folder.join(part).exists()) {
                move_tree(&self.folder.join(part), &folder.join(part), &|path| stored.contains(path))?;
            }
            io::Result::Ok(self.mirror.path_in(&folder))
        };
        let kept =
            keep(node.unsent.as_ref()?).inspect_err(|error| println!("stoker: the files can't be kept: {error}"));
        kept.ok().map(|path| format!("on {}, still in {}", host(), path.display()))
    }

    fn conclude(&mut self) -> io::Result<()> {
        let (mut uploads, mut failure) = (Uploads::default(), None);
        let mut awaited = None;
        while let Err(error) = self.upload_rest(&mut uploads, &mut failure) {
            if let Some(kept) = self.keep() {
                return Err(io::Error::other(format!("the files are {kept}: {error}")));
            }
            awaited.get_or_insert_with(|| {
                println!(
                    "stoker: {error}\nstoker: the files in {} on {} would go with this task, so it keeps trying. \
                     To give up, copy them out and run `stoker cancel --signal KILL`.",
                    self.path.display(),
                    host()
                );
                self.unsent(&Scan::of(&self.path))
            });
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
        println!("uploaded {} to {}", counted(uploads.count, "file"), self.mirror.shown());
        let taken = awaited.into_iter().flatten().find(|(name, stamp)| !self.manifest.has(name, stamp));
        let taken = taken.map(|(name, _)| format!("{} went before it was uploaded", self.local(&name).display()));
        failure.or(taken.map(Diagnostic::new)).map_or(Ok(()), |it| Err(it.into()))
    }

    /// Looks at what the job has left, and uploads what is wanted of it.
    fn close(&mut self, succeeded: bool) -> io::Result<()> {
        match (self.mirror.direction, succeeded) {
            (Direction::Checkpoints, _) => {
                // If that fails, the cut file is still better in the store than the others nowhere.
                let is_undone = !succeeded && self.set_cut_files_aside().unwrap_or(false);
                // A peer's success says nothing of the model that the chief is saving.
                let is_final = succeeded && self.mirror.node.as_ref().is_none_or(|node| node.is_chief);
                self.mark_deletions(&Scan::of(&self.path), is_final);
                if is_undone {
                    // The files that stay as they were may name those that the job deleted.
                    self.manifest.files.values_mut().for_each(|known| known.deleted_at = None);
                }
                (self.manifest.open, self.manifest.is_in_use, self.manifest.trouble) = Default::default();
                self.manifest.offered.clear();
                self.conclude()
            }
            (_, true) => self.conclude().and_then(|()| self.set_earlier_model_aside()),
            (_, false) => {
                let kept = self.has_unsent().then(|| self.keep()).flatten();
                kept.inspect(|kept| println!("the job did not succeed, so its model was not uploaded, and is {kept}"));
                Ok(())
            }
        }
    }
}

/// Uploads a job's outputs. One that fails is no reason not to try the next, but then nothing is deleted.
pub fn finish(mirrors: &[Mirror], user: Option<&User>, succeeded: bool) -> io::Result<()> {
    let (mut result, mut copies) = (Ok(()), Vec::<OpenCopy>::new());
    // The model goes last, since it wins where it has the name of a checkpoint.
    let (models, checkpoints): (Vec<_>, Vec<_>) = mirrors.iter().partition(|it| it.direction == Direction::Model);
    for mirror in checkpoints.into_iter().chain(models) {
        let opened = mirror.reclaim().and_then(|()| OpenCopy::new(mirror));
        result = result.and(opened.and_then(|mut copy| {
            let is_among_checkpoints = copies.first().is_some_and(|checkpoints| copy.take_over_from(checkpoints));
            let needs_model = succeeded && mirror.direction == Direction::Model && !is_among_checkpoints;
            let closed = copy.close(succeeded).and_then(|()| if needs_model { copy.require_model() } else { Ok(()) });
            copies.push(copy);
            closed
        }));
    }
    // A model's URL may be within the checkpoints', whose copy then has the files of an earlier model.
    let models = copies.iter().filter(|copy| copy.mirror.direction == Direction::Model);
    let models =
        BTreeSet::from_iter(models.flat_map(|it| it.manifest.files.keys().map(|name| it.remote.file(name).name())));
    for copy in &mut copies {
        let is_model = |name: &str| models.contains(&copy.remote.file(name).name());
        copy.manifest.files.retain(|name, known| known.deleted_at.is_none() || !is_model(name));
        let lag = if copy.has_peers() && !succeeded { PEER_LAG } else { 0.0 };
        result = result.and_then(|()| copy.delete_marked(lag));
    }
    drop(copies);
    mirrors.iter().for_each(|mirror| mirror.release(user));
    result
}

impl Mirror {
    /// Ends a job's use of an output. It stays among the outputs if it has any file that the store lacks.
    pub fn release(&self, user: Option<&User>) {
        let (location, job) = (self.location(), user.map(|user| user.job));
        if location.is_out(job) && OpenCopy::new(self).is_ok_and(|copy| !copy.has_unsent()) {
            let _ = location.put_back(job);
        }
    }
}
