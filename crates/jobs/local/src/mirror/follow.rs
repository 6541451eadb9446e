//! Uploads a job's checkpoints while it runs, each when it is finished.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use stoker_attach::signals::SignalSet;
use stoker_model::now;

use super::finish::LONGEST_SAVE;
use super::manifest::{Opened, Stamp};
use super::scan::{Scan, is_being_written};
use super::upload::{PEER_LAG, SURE_AFTER, Uploads};
use super::{Mirror, OpenCopy};
use crate::files::{Progress, TaskFiles};

const PERIOD: Duration = Duration::from_secs(1);
/// A large folder is looked at less often, so that looking takes at most this fraction of a core.
const IDLE_SHARE: u32 = 50;
/// Seconds for which a closed file must stay as it is. Some writers open theirs several times.
const QUIET: f64 = 2.0;
/// Files that never rest are uploaded this often, as they are between two writes.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const REPEAT_AFTER: Duration = Duration::from_secs(600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

struct Uploader<'a> {
    copy: OpenCopy<'a>,
    uploads: Uploads,
    /// The closed files that the store lacks, and since when they have been as they are.
    closed: BTreeMap<String, (Stamp, Instant)>,
    /// Since when some of those have been too new.
    waiting_since: Option<Instant>,
    /// The files that were gone at the last look.
    gone: Vec<String>,
    was_deleting: bool,
}

impl Uploader<'_> {
    /// Gives the files to upload now, and whether that is all of the closed ones.
    fn choose(&mut self, scan: &Scan) -> (Vec<(String, Stamp)>, bool) {
        let (open, mut closed): (Vec<_>, Vec<_>) =
            self.copy.unsent(scan).into_iter().partition(|(name, _)| is_being_written(&self.copy.local(name)));
        let opened = |(name, stamp): &(String, Stamp)| {
            let since = self.copy.manifest.open.get(name).map_or_else(now, |it| it.since);
            let may_be_save = self.copy.manifest.files.contains_key(name) && now() - since < LONGEST_SAVE;
            (name.clone(), Opened { since, modified: may_be_save.then_some(stamp.modified) })
        };
        let open = Vec::from_iter(open.iter().map(opened));
        // A file whose writer has just died stays marked, until it is clear that the job goes on.
        let is_doubtful = |name: &String| closed.iter().any(|it| it.0 == *name && self.copy.has_shrunk(name, &it.1));
        let earlier = self.copy.manifest.open.iter().filter(|it| is_doubtful(it.0)).map(|it| (it.0.clone(), *it.1));
        let open = BTreeMap::from_iter(earlier.chain(open));
        if open != self.copy.manifest.open {
            self.copy.manifest.open = open;
            let _ = self.copy.save();
        }

        let seen = |(name, stamp): &(String, Stamp)| {
            let earlier = self.closed.get(name).filter(|it| it.0.matches(stamp));
            (name.clone(), earlier.copied().unwrap_or((*stamp, Instant::now())))
        };
        self.closed = closed.iter().map(seen).collect();
        let is_overdue = self.waiting_since.take_if(|since| since.elapsed() > LONGEST_WAIT).is_some();
        let count = closed.len();
        closed.retain(|(name, stamp)| {
            let quiet = self.closed[name].1.elapsed().as_secs_f64();
            match self.copy.looks_cut(name, stamp) {
                true => quiet >= SURE_AFTER,
                false => quiet >= QUIET || is_overdue,
            }
        });
        let is_all = closed.len() == count;
        self.waiting_since = (!is_all).then(|| self.waiting_since.unwrap_or_else(Instant::now));
        (closed, is_all)
    }

    fn turn(&mut self, scan: &Scan, is_stopped: &dyn Fn() -> bool) -> io::Result<()> {
        let (ready, is_all) = self.choose(scan);
        let gone = Vec::from_iter(self.copy.manifest.files.keys().filter(|it| !scan.files.contains_key(*it)).cloned());
        // A folder that is half deleted would look like a checkpoint and its successor, so it gets one more turn.
        let is_steady = self.was_deleting || gone == self.gone;
        (self.was_deleting, self.gone) = (!is_steady, gone);
        if is_steady {
            self.copy.mark_deletions(scan, false);
        }
        let is_complete = ready.is_empty() || self.copy.upload(&ready, &mut self.uploads, is_stopped)?;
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
        let (stop, poller) = (Arc::new(AtomicBool::new(false)), std::thread::current());
        let flag = Arc::clone(&stop);
        std::thread::Builder::new().spawn(move || {
            while SignalSet::only(libc::SIGTERM).take(None).is_none() {}
            flag.store(true, Relaxed);
            poller.unpark();
        })?;
        stoker_storage::stop_retrying_when(Arc::clone(&stop));
        let has_failed = |task: &TaskFiles| matches!(task.progress(), Ok(Progress::Ended(it)) if !it.is_success());
        let is_stopped = || stop.load(Relaxed);

        let (copy, (uploads, closed, waiting_since, gone, was_deleting)) = (OpenCopy::new(self)?, Default::default());
        let (mut poller, mut said) =
            (Uploader { copy, uploads, closed, waiting_since, gone, was_deleting }, None::<Instant>);
        loop {
            let began = Instant::now();
            let scan = Scan::of(&poller.copy.path);
            if is_stopped() || tasks.iter().any(has_failed) {
                return Ok(());
            }
            let mut pause = PERIOD.max(began.elapsed() * IDLE_SHARE).min(LONGEST_WAIT);
            if let Some(error) = poller.turn(&scan, &is_stopped).err().filter(|_| !is_stopped()) {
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
