//! Uploads a job's checkpoints while it runs, each when it is finished.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use stoker_attach::signals::SignalSet;
use stoker_model::now;

use super::manifest::{Opened, Stamp};
use super::saves::{LONGEST_SAVE, is_named_as_log};
use super::scan::{Scan, is_being_written};
use super::upload::{PEER_LAG, SURE_AFTER, Uploads};
use super::{Mirror, OpenCopy};
use crate::files::{Progress, TaskFiles};

const PERIOD: Duration = Duration::from_secs(1);
/// A large folder is looked at less often, so that looking takes at most this fraction of a core.
const IDLE_SHARE: u32 = 50;
/// Seconds for which a closed file must stay as it is. Some writers open theirs several times.
const QUIET: f64 = 2.0;
/// Files that never rest are uploaded after this long, at a moment that is [`LULL`] seconds after the last write.
const RESTLESS_WAIT: Duration = Duration::from_secs(3);
const LULL: f64 = 0.25;
/// After this long, any moment will do.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const REPEAT_AFTER: Duration = Duration::from_secs(600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

struct Uploader<'a> {
    copy: OpenCopy<'a>,
    uploads: Uploads,
    /// The closed files that the store lacks, and since when they have been as they are.
    closed: BTreeMap<String, (Stamp, Instant)>,
    /// When one of those first changed or went before it was uploaded.
    restless_since: Option<Instant>,
    /// The same for logs, which hurry no checkpoint.
    logs_restless_since: Option<Instant>,
    /// The files that were gone at the last look.
    gone: Vec<String>,
    was_deleting: bool,
}

/// Keeps `marks` of the open files up to date during an upload, in which the job may well be killed.
fn watch(path: &Path, marks: &mut BTreeMap<String, Opened>, done: mpsc::Receiver<()>, has_ended: &dyn Fn() -> bool) {
    let (began, mut last, mut pause) = (now() - PERIOD.as_secs_f64(), marks.clone(), PERIOD);
    while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let (looked_at, mut open) = (Instant::now(), BTreeMap::new());
        for (name, found) in Scan::of(path).files {
            let local = if name.is_empty() { path.into() } else { path.join(&name) };
            if (last.contains_key(&name) || found.stamp.time() >= began) && is_being_written(&local) {
                let mark = mark(last.get(&name), &found.stamp);
                open.insert(name, mark);
            }
        }
        if has_ended() {
            return;
        }
        // A file whose writer has just died stays marked for one more look.
        *marks = std::mem::replace(&mut last, open.clone());
        marks.extend(open);
        pause = PERIOD.max(looked_at.elapsed() * IDLE_SHARE).min(LONGEST_WAIT);
    }
}

fn mark(earlier: Option<&Opened>, stamp: &Stamp) -> Opened {
    let since = earlier.map_or_else(now, |it| it.since);
    Opened { since, modified: (now() - since < LONGEST_SAVE).then_some(stamp.modified) }
}

impl Uploader<'_> {
    /// Gives the files to upload now, and whether that is all of the closed ones.
    fn choose(&mut self, scan: &Scan) -> (Vec<(String, Stamp)>, bool) {
        let (open, closed): (Vec<_>, Vec<_>) =
            self.copy.unsent(scan).into_iter().partition(|(name, _)| is_being_written(&self.copy.local(name)));
        let opened = |(name, stamp): &(String, Stamp)| (name.clone(), mark(self.copy.manifest.open.get(name), stamp));
        let marks = Vec::from_iter(open.iter().map(opened));
        // A file whose writer has just died stays marked, until it is clear that the job goes on.
        let is_doubtful = |name: &String| {
            let is_new = !self.copy.replaces(name) && !self.closed.contains_key(name);
            closed.iter().any(|it| it.0 == *name && (is_new || self.copy.has_shrunk(name, &it.1)))
        };
        let earlier = self.copy.manifest.open.iter().filter(|it| is_doubtful(it.0)).map(|it| (it.0.clone(), *it.1));
        let marks = BTreeMap::from_iter(earlier.chain(marks));
        if marks != self.copy.manifest.open {
            self.copy.manifest.open = marks;
            let _ = self.copy.save();
        }

        let seen = |(name, stamp): &(String, Stamp)| {
            let earlier = self.closed.get(name).filter(|it| it.0.matches(stamp));
            (name.clone(), earlier.copied().unwrap_or((*stamp, Instant::now())))
        };
        let seen = closed.iter().map(seen).collect();
        for (name, (stamp, _)) in std::mem::replace(&mut self.closed, seen) {
            let has_changed = scan.files.get(&name).is_none_or(|it| !it.stamp.matches(&stamp));
            if has_changed && !self.copy.manifest.has(&name, &stamp) {
                let since =
                    if is_named_as_log(&name) { &mut self.logs_restless_since } else { &mut self.restless_since };
                since.get_or_insert_with(Instant::now);
            }
        }
        let ready = self.ready(scan, &open, &closed);
        let is_all = ready.len() == closed.len();
        (ready, is_all)
    }

    /// Those of the closed files that are not of a save which may be going on.
    fn ready(&mut self, scan: &Scan, open: &[(String, Stamp)], closed: &[(String, Stamp)]) -> Vec<(String, Stamp)> {
        let copy = &self.copy;
        let (logs, saved): (Vec<_>, Vec<_>) = closed.iter().partition(|it| is_named_as_log(&it.0));
        let waited = self.restless_since.map_or(Duration::ZERO, |it| it.elapsed());
        let is_late = waited > LONGEST_WAIT;
        let is_overdue = is_late || (waited > RESTLESS_WAIT && saved.iter().all(|it| now() - it.1.time() > LULL));
        let are_logs_overdue = self.logs_restless_since.is_some_and(|it| it.elapsed() > RESTLESS_WAIT);
        let has_rested = |(name, stamp): &(String, Stamp), is_overdue: bool| {
            let quiet = self.closed[name].1.elapsed().as_secs_f64();
            match copy.looks_cut(name, stamp) {
                true => quiet >= SURE_AFTER || is_late,
                false => quiet >= QUIET || is_overdue,
            }
        };
        // A job that saves without a pause always has its next temporary file open.
        let unfinished = Vec::from_iter(open.iter().filter(|it| !is_late || copy.replaces(&it.0)));
        let is_held = |file: &(String, Stamp)| unfinished.iter().any(|it| copy.is_saved_with(scan, file, it));
        let is_free = |file: &(String, Stamp)| has_rested(file, is_overdue) && !is_held(file);
        let may_replace = saved.iter().all(|it| !copy.replaces(&it.0) || is_free(it));
        let is_ready = |file: &&(String, Stamp)| {
            let is_free = match is_named_as_log(&file.0) {
                true => has_rested(file, is_overdue || are_logs_overdue) && !is_held(file),
                false => is_free(file),
            };
            is_free && (may_replace || !copy.replaces(&file.0))
        };
        let ready = Vec::from_iter(closed.iter().filter(is_ready).cloned());
        let sent_logs = ready.iter().filter(|it| is_named_as_log(&it.0)).count();
        let sent = ready.len() - sent_logs;
        if (sent == saved.len() && (sent > 0 || open.iter().all(|it| is_named_as_log(&it.0)))) || (is_late && sent > 0)
        {
            self.restless_since = None;
        }
        if sent_logs == logs.len() {
            self.logs_restless_since = None;
        }
        ready
    }

    fn upload(&mut self, files: &[(String, Stamp)], is_stopped: &(dyn Fn() -> bool + Sync)) -> io::Result<bool> {
        let new = files.iter().filter(|it| !self.copy.replaces(&it.0)).map(|it| (it.0.clone(), it.1.size));
        self.copy.manifest.offered = new.collect();
        let (path, mut marks) = (self.copy.path.clone(), self.copy.manifest.open.clone());
        let result = std::thread::scope(|scope| {
            let (_busy, done) = mpsc::channel();
            let _ = std::thread::Builder::new().spawn_scoped(scope, || watch(&path, &mut marks, done, is_stopped));
            self.copy.upload(files, &mut self.uploads, is_stopped)
        });
        if marks != self.copy.manifest.open {
            self.copy.manifest.open = marks;
            let _ = self.copy.save();
        }
        result
    }

    fn turn(&mut self, scan: &Scan, is_stopped: &(dyn Fn() -> bool + Sync)) -> io::Result<()> {
        let (ready, is_all) = self.choose(scan);
        let gone = Vec::from_iter(self.copy.manifest.files.keys().filter(|it| !scan.files.contains_key(*it)).cloned());
        // A folder that is half deleted would look like a checkpoint and its successor, so it gets one more turn.
        let is_steady = self.was_deleting || gone == self.gone;
        (self.was_deleting, self.gone) = (!is_steady, gone);
        if is_steady {
            self.copy.mark_deletions(scan, false);
        }
        let is_complete = ready.is_empty() || self.upload(&ready, is_stopped)?;
        if is_steady && is_all && is_complete && !is_stopped() {
            self.copy.delete_marked(if self.copy.has_peers() { PEER_LAG } else { 0.0 })?;
        }
        self.uploads.conflicts.retain(|name, _| self.closed.contains_key(name));
        match (self.uploads.conflicts.keys().next(), &scan.error) {
            (Some(name), _) => Err(io::Error::other(self.copy.conflict(name))),
            (_, Some(trouble)) => Err(io::Error::other(trouble.clone())),
            _ => Ok(()),
        }
    }
}

impl Mirror {
    /// Goes on until SIGTERM, or until one of `tasks` has failed and may have left half a file. An upload that is under
    /// way is completed. Nothing here fails a job: the last upload meets the same faults, and does that.
    pub fn follow(&self, tasks: &[TaskFiles]) -> io::Result<()> {
        SignalSet::all().mask(libc::SIG_BLOCK);
        let (stop, uploader) = (Arc::new(AtomicBool::new(false)), std::thread::current());
        let flag = Arc::clone(&stop);
        std::thread::Builder::new().spawn(move || {
            while SignalSet::only(libc::SIGTERM).take(None).is_none() {}
            flag.store(true, Relaxed);
            uploader.unpark();
        })?;
        stoker_storage::stop_retrying_when(Arc::clone(&stop));
        let has_failed = |task: &TaskFiles| matches!(task.progress(), Ok(Progress::Ended(it)) if !it.is_success());
        let is_stopped = || stop.load(Relaxed) || tasks.iter().any(has_failed);

        let (closed, restless_since, logs_restless_since, gone, was_deleting) = Default::default();
        let (copy, mut uploads, mut said) = (OpenCopy::new(self)?, Uploads::default(), None::<Instant>);
        uploads.is_live = true;
        let mut uploader = Uploader { copy, uploads, closed, restless_since, logs_restless_since, gone, was_deleting };
        loop {
            let began = Instant::now();
            let scan = Scan::of(&uploader.copy.path);
            if is_stopped() {
                return Ok(());
            }
            let mut pause = PERIOD.max(began.elapsed() * IDLE_SHARE).min(LONGEST_WAIT);
            let trouble = uploader.turn(&scan, &is_stopped).err().filter(|_| !is_stopped()).map(|it| it.to_string());
            if trouble != uploader.copy.manifest.trouble {
                uploader.copy.manifest.trouble.clone_from(&trouble);
                let _ = uploader.copy.save();
            }
            if let Some(error) = trouble {
                if said.is_none_or(|time| time.elapsed() > REPEAT_AFTER) {
                    println!("stoker: the store lacks some checkpoints, and will be tried again: {error}");
                    said = Some(Instant::now());
                }
                pause = pause.max(PAUSE_AFTER_FAILURE);
            }
            std::thread::park_timeout(pause);
        }
    }
}
