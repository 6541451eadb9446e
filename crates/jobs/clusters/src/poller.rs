//! The thread that sends one cluster its jobs, and keeps their records true. Each cycle has one survey, however many
//! jobs there are; a single job is asked about only when its row has changed, or someone wants to know.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, mpsc};

use stoker_diagnostic::{Diagnostic, Kind};
use stoker_model::cluster_state::Ending;
use stoker_model::lifecycle::Record;
use stoker_model::observation::Stage;
use stoker_model::values::{Cpus, Seconds, Signal};
use stoker_model::{Time, now};
use tokio::sync::oneshot;

use super::{Cluster, Job, script};
use crate::launcher;

/// The time between surveys is this part of the time since anything changed, within the engine's bounds.
const QUIET_SHARE: f64 = 0.1;
/// It is also at least this many times as long as a survey takes.
const THRIFT: f64 = 5.0;
/// Seconds for which a look at a job, or at a log, answers further requests too.
const FRESH: f64 = 0.5;
/// Seconds beyond its grace and its time for uploads that a cancelled job has to end by itself.
const STOP_MARGIN: f64 = 15.0;
/// The most seconds of a turn that go to copying logs which nobody has asked for.
const LOG_TIME: f64 = 1.0;
/// After this many, the other jobs wait for the next cycle.
const MOST_FAULTS_A_TURN: usize = 3;

/// Stores changed records, and gives whether they reached the disk.
pub type Save = Box<dyn Fn(Vec<Record>) -> bool + Send>;
/// Reaches a poller.
pub type Handle = mpsc::Sender<Request>;
/// Is answered when the work is done and stored.
pub type Done = oneshot::Sender<Result<(), Diagnostic>>;

/// What a poller is asked.
pub enum Request {
    /// Takes new jobs, and hears that known ones have been cancelled.
    Follow(Vec<Job>),
    /// Does what is due, and looks at a job if one is named.
    Look(Option<u64>, Done),
    /// Copies what is new in the log of a job, an attempt and a task.
    CopyLog((u64, u32, String), Done),
    /// Changes the cores of a job's tasks.
    Resize(u64, Option<Cpus>, Done),
}

struct Entry<Row> {
    job: Job,
    saved: Record,
    /// Whether the last survey came after it was sent, so that its absence means something.
    is_surveyed: bool,
    /// Its row when it was last examined, if nothing else calls for another look.
    settled: Option<Option<Row>>,
    examined_at: Time,
    stopped_at: Option<Time>,
    copied_at: HashMap<(u32, String), Time>,
}

struct Poller<C: Cluster> {
    save: Save,
    /// It is made anew after a fault, since the user may have renewed their credentials.
    cluster: Option<Arc<C>>,
    entries: BTreeMap<u64, Entry<C::Row>>,
    rows: HashMap<String, C::Row>,
    surveyed_at: Time,
    survey_seconds: f64,
    changed_at: Time,
}

pub(super) fn start<C: Cluster>(save: Save) -> std::io::Result<Handle> {
    let (handle, requests) = mpsc::channel();
    let follow = move || {
        let (cluster, entries, rows) = Default::default();
        Poller::<C> { save, cluster, entries, rows, surveyed_at: 0.0, survey_seconds: 0.0, changed_at: now() }
            .run(&requests);
    };
    std::thread::Builder::new().name("cluster".into()).spawn(follow).map(|_| handle)
}

/// The attempt and the name of each of a job's logs, and whether its task has ended.
fn logs_of(record: &Record) -> Vec<(u32, String, bool)> {
    match &record.cluster_state {
        Some(cluster_state) if record.spec.serve.is_some() => {
            cluster_state.replicas.iter().map(|it| (1, it.name.clone(), false)).collect()
        }
        _ => {
            let tasks = record.attempts.iter().flat_map(|attempt| attempt.tasks.iter().map(|it| (attempt.number, it)));
            tasks.map(|(attempt, task)| (attempt, task.name.clone(), task.outcome.is_some())).collect()
        }
    }
}

impl<Row: Clone> Entry<Row> {
    fn is_open(&self) -> bool {
        self.job.record.cluster_state.as_ref().is_some_and(|cluster_state| cluster_state.ending.is_none())
    }

    fn is_unsent(&self) -> bool {
        self.is_open()
            && self.job.record.cancel.is_none()
            && !self.job.record.cluster_state.as_ref().is_some_and(|it| it.is_sent)
    }

    fn examine<C: Cluster<Row = Row>>(&mut self, cluster: &C, row: Option<&Row>) -> Result<(), Diagnostic> {
        let (time, mut observation) = (now(), cluster.examine(&self.job, row)?);
        let (record, spec) = (&self.job.record, self.job.spec());
        if let Some(signal) = record.cancel {
            let time_allowed = spec.grace() + launcher::upload_time(spec) + STOP_MARGIN;
            let may_go_on = signal != Signal::KILL
                && spec.serve.is_none()
                && self.stopped_at.is_none_or(|it| time < it + time_allowed);
            match observation.stage {
                Stage::Over(Ending::Finished(_)) => {}
                Stage::Running(_) if may_go_on && self.stopped_at.is_some() => {}
                Stage::Running(_) if may_go_on => {
                    self.stopped_at = cluster.stop(&self.job, row).map(|()| Some(time))?
                }
                _ => observation.stage = Stage::Over(Ending::Removed(String::new())),
            }
        }
        let is_settled = !observation.is_unsettled && record.cancel.is_none();
        let (ended_before, is_over) =
            (BTreeSet::from_iter(logs_of(record)), matches!(observation.stage, Stage::Over(_)));
        let mut job = self.job.clone();
        job.record.observe(observation, time);
        // A cluster may not keep the log of a task that has ended.
        let logs = logs_of(&job.record).into_iter().filter(|log| is_over || (log.2 && !ended_before.contains(log)));
        let faults = Vec::from_iter(logs.filter_map(|log| cluster.copy_log(&job, row, log.0, &log.1).err()));
        // Until the job is removed, a copy can be tried again.
        faults.into_iter().find(|_| is_over).map_or(Ok(()), Err)?;
        (self.job, self.examined_at, self.settled) = (job, time, is_settled.then(|| row.cloned()));
        Ok(())
    }

    fn note_trouble(&mut self, diagnostic: &Diagnostic) {
        let trouble = diagnostic.one_line();
        // Otherwise a job on a cluster that has gone for good could never be got rid of.
        if self.job.record.cancel == Some(Signal::KILL) {
            let reason = format!("it is no longer followed, and may still be there as {}: {trouble}", self.job.name());
            self.job.cluster_state().ending.get_or_insert(Ending::Removed(reason));
            return self.job.record.close(now());
        }
        (self.job.cluster_state().trouble, self.settled) = (Some(trouble), None);
    }
}

impl<C: Cluster> Poller<C> {
    fn due(&self) -> Time {
        let period = ((self.surveyed_at - self.changed_at) * QUIET_SHARE).max(self.survey_seconds * THRIFT);
        self.surveyed_at.min(now()) + period.clamp(C::PERIOD.0, C::PERIOD.1)
    }

    fn run(&mut self, inbox: &mpsc::Receiver<Request>) {
        loop {
            let wait =
                if self.entries.is_empty() { std::time::Duration::MAX } else { Seconds(self.due() - now()).duration() };
            let first = match inbox.recv_timeout(wait) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let (mut wanted, mut others, mut has_news) = (BTreeSet::new(), Vec::new(), false);
            for request in first.into_iter().chain(inbox.try_iter()) {
                match request {
                    Request::Follow(jobs) => {
                        has_news = true;
                        jobs.into_iter().for_each(|job| self.take(job));
                    }
                    Request::Look(id, _) => {
                        wanted.extend(id);
                        others.push(request);
                    }
                    request => others.push(request),
                }
            }
            self.turn(&wanted, has_news);
            others.into_iter().for_each(|request| self.answer(request));
        }
    }

    fn take(&mut self, job: Job) {
        self.changed_at = now();
        if let Some(entry) = self.entries.get_mut(&job.record.summary.id) {
            (entry.job.record.cancel, entry.settled) = (job.record.cancel, None);
            return;
        }
        let (saved, copied_at) = (job.record.clone(), HashMap::new());
        let entry =
            Entry { job, saved, is_surveyed: false, settled: None, examined_at: 0.0, stopped_at: None, copied_at };
        self.entries.insert(entry.saved.summary.id, entry);
    }

    /// With the surroundings of the latest job, which has the newest credentials.
    fn cluster(&mut self) -> Result<Arc<C>, Diagnostic> {
        let latest = self.entries.values().next_back().ok_or_else(|| Diagnostic::new("the job has ended"))?;
        let cluster =
            self.cluster.take().map_or_else(|| C::connect(latest.job.spec(), &latest.job.context).map(Arc::new), Ok)?;
        Ok(Arc::clone(self.cluster.insert(cluster)))
    }

    fn turn(&mut self, wanted: &BTreeSet<u64>, has_news: bool) {
        if self.entries.is_empty() {
            return;
        }
        let is_due = self.due() <= now();
        if is_due || has_news {
            self.send();
        }
        if is_due {
            self.survey();
        }
        let is_refused = |entry: &Entry<_>| {
            matches!(
                entry.job.record.cluster_state.as_ref().and_then(|it| it.ending.as_ref()),
                Some(Ending::Refused(_))
            )
        };
        self.with_each(
            |entry, row| {
                let is_wanted = wanted.contains(&entry.saved.summary.id) && entry.examined_at + FRESH < now();
                let has_changed = is_due && entry.settled.as_ref().is_none_or(|settled| settled.as_ref() != row);
                entry.is_open() && entry.is_surveyed && (is_wanted || has_changed)
            },
            Entry::examine,
        );
        if self.save() {
            self.with_each(
                |entry, _| {
                    !entry.is_open()
                        && (entry.is_surveyed || (has_news && is_refused(entry)))
                        && !entry.saved.summary.state.is_final()
                },
                Self::close,
            );
            self.save();
        }
        C::LOG_PERIOD.filter(|_| is_due).into_iter().for_each(|period| self.keep_logs(period));
    }

    /// Copies those that have waited longest first.
    fn keep_logs(&mut self, period: f64) {
        let (began, mut logs) = (now(), Vec::new());
        for (&id, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.is_open()) {
            for (attempt, task, _) in logs_of(&entry.job.record) {
                let copied_at = *entry.copied_at.entry((attempt, task.clone())).or_insert(began);
                logs.extend((copied_at + period < began).then_some((copied_at, id, attempt, task)));
            }
        }
        logs.sort_by(|one, other| one.0.total_cmp(&other.0));
        for (_, id, attempt, task) in logs.into_iter().take_while(|_| now() < began + LOG_TIME) {
            let _ = self.copy_log(id, attempt, task);
        }
    }

    fn close(entry: &mut Entry<C::Row>, cluster: &C, row: Option<&C::Row>) -> Result<(), Diagnostic> {
        let refusal = match cluster.remove(&entry.job, row) {
            Err(diagnostic) if diagnostic.kind == Kind::Unavailable => return Err(diagnostic),
            removed => removed.err().filter(|_| entry.job.cluster_state().is_sent),
        };
        entry.job.record.close(now());
        if let Some(refusal) = refusal {
            let (reason, left) =
                (entry.job.record.summary.reason.take(), format!("it could not be removed: {refusal}"));
            entry.job.record.summary.reason = Some(Vec::from_iter(reason.into_iter().chain([left])).join("; "));
        }
        Ok(())
    }

    fn send(&mut self) {
        for entry in self.entries.values_mut().filter(|entry| entry.is_unsent()) {
            entry.job.make_secrets();
            entry.job.cluster_state().version = script::VERSION;
        }
        if !self.save() {
            return;
        }
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for (&id, entry) in self.entries.iter().filter(|(_, entry)| entry.is_unsent()) {
            batches.entry(entry.job.name().to_owned()).or_default().push(id);
        }
        let mut batches = Vec::from_iter(batches.into_values());
        batches.sort();
        let mut outage = None;
        for ids in batches {
            let result = outage.clone().map_or_else(|| self.cluster(), Err);
            let result =
                result.and_then(|cluster| cluster.send(&Vec::from_iter(ids.iter().map(|id| &self.entries[id].job))));
            for id in ids {
                let job = &mut self.entries.get_mut(&id).expect("it was just listed").job;
                job.record.summary.reason = Some(format!("sent to {}", job.spec().engine().title()));
                let cluster_state = job.cluster_state();
                match &result {
                    Ok(links) => {
                        (cluster_state.is_sent, cluster_state.links, cluster_state.trouble) =
                            (true, links.clone(), None)
                    }
                    Err(diagnostic) if diagnostic.kind == Kind::Unavailable => {
                        cluster_state.trouble = Some(diagnostic.one_line())
                    }
                    Err(diagnostic) => cluster_state.ending = Some(Ending::Refused(diagnostic.one_line())),
                }
            }
            outage = result.err().filter(|diagnostic| diagnostic.kind == Kind::Unavailable);
        }
        if outage.is_some() {
            self.cluster = None;
        }
    }

    fn survey(&mut self) {
        let started = now();
        let rows =
            self.cluster().and_then(|it| it.survey(&Vec::from_iter(self.entries.values().map(|entry| &entry.job))));
        (self.surveyed_at, self.survey_seconds) = (now(), if rows.is_ok() { now() - started } else { 0.0 });
        for entry in self.entries.values_mut() {
            entry.is_surveyed = rows.is_ok() && !entry.is_unsent();
            rows.as_ref().err().into_iter().for_each(|diagnostic| entry.note_trouble(diagnostic));
        }
        match rows {
            Ok(rows) => {
                let has_changed =
                    |entry: &Entry<_>| rows.get(&C::key(&entry.job)) != self.rows.get(&C::key(&entry.job));
                if self.entries.values().any(|entry| has_changed(entry) || entry.job.record.cancel.is_some()) {
                    self.changed_at = now();
                }
                self.rows = rows;
            }
            Err(_) => self.cluster = None,
        }
    }

    fn with_each(
        &mut self,
        is_chosen: impl Fn(&Entry<C::Row>, Option<&C::Row>) -> bool,
        work: impl Fn(&mut Entry<C::Row>, &C, Option<&C::Row>) -> Result<(), Diagnostic>,
    ) {
        let Some(cluster) = self.cluster.clone() else { return };
        let entries = self.entries.values_mut().map(|entry| (self.rows.get(&C::key(&entry.job)), entry));
        let mut chosen = Vec::from_iter(entries.filter(|(row, entry)| is_chosen(entry, *row)));
        // Those that failed last time go last, so that they can't hold up the others for ever.
        chosen.sort_by_cached_key(|(_, entry)| {
            entry.job.record.cluster_state.as_ref().is_some_and(|it| it.trouble.is_some())
        });
        let mut faults = 0;
        for (row, entry) in chosen {
            match work(entry, &cluster, row) {
                Ok(()) => entry.job.cluster_state().trouble = None,
                Err(diagnostic) => {
                    entry.note_trouble(&diagnostic);
                    (faults, entry.is_surveyed) = (faults + 1, false);
                }
            }
            if faults == MOST_FAULTS_A_TURN {
                break;
            }
        }
    }

    fn save(&mut self) -> bool {
        let changed = Vec::from_iter(self.entries.values_mut().filter(|entry| entry.job.record != entry.saved));
        if !changed.is_empty() && !(self.save)(changed.iter().map(|entry| entry.job.record.clone()).collect()) {
            return false;
        }
        changed.into_iter().for_each(|entry| entry.saved = entry.job.record.clone());
        self.entries.retain(|_, entry| !entry.saved.summary.state.is_final());
        if self.entries.is_empty() {
            (self.cluster, self.rows) = Default::default();
        }
        true
    }

    fn answer(&mut self, request: Request) {
        let (done, result) = match request {
            Request::Follow(_) => return,
            Request::Look(_, done) => (done, Ok(())),
            Request::CopyLog((id, attempt, task), done) => (done, self.copy_log(id, attempt, task)),
            Request::Resize(id, cpus, done) => {
                let result = self.cluster().and_then(|cluster| {
                    let job = &self.entries.get(&id).ok_or_else(|| Diagnostic::new("the job has ended"))?.job;
                    cluster.resize(job, self.rows.get(&C::key(job)), cpus)
                });
                (done, result)
            }
        };
        let _ = done.send(result);
    }

    fn copy_log(&mut self, id: u64, attempt: u32, task: String) -> Result<(), Diagnostic> {
        let (Some(cluster), Some(entry)) = (&self.cluster, self.entries.get_mut(&id)) else { return Ok(()) };
        let copied_at = entry.copied_at.entry((attempt, task.clone())).or_default();
        if *copied_at + FRESH > now() || !self.rows.contains_key(&C::key(&entry.job)) && !entry.is_surveyed {
            return Ok(());
        }
        let result = cluster.copy_log(&entry.job, self.rows.get(&C::key(&entry.job)), attempt, &task);
        *copied_at = now();
        result
    }
}
