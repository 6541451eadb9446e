//! Hands jobs to the threads that follow their clusters, and takes in what those have seen.

use std::collections::HashMap;
use std::sync::Arc;

use stoker_clusters::Job;
use stoker_clusters::poller::{Done, Request};
use stoker_diagnostic::Diagnostic;
use stoker_model::lifecycle::Record;
use stoker_model::status::State;
use tokio::sync::oneshot;

use super::{Active, Queue};

/// A poller's answer. It closes without one if the poller has gone.
pub type Pending = oneshot::Receiver<Result<(), Diagnostic>>;

impl Active {
    pub(super) fn is_on_cluster(&self) -> bool {
        self.record.cluster_state.is_some()
    }

    fn is_troubled(&self) -> bool {
        self.record.cluster_state.as_ref().is_some_and(|cluster_state| cluster_state.trouble.is_some())
    }
}

impl Queue {
    fn posted(&self, id: u64) -> Option<Job> {
        let job = self.jobs.get(&id).filter(|job| job.is_on_cluster() && !job.record.summary.state.is_final())?;
        Some(Job { home: self.home.clone(), record: job.record.clone(), context: Arc::clone(&job.context) })
    }

    /// Tells the pollers of jobs that are new or cancelled, now that this is on disk.
    pub(super) fn tell_followers(&mut self) {
        let mut sites = HashMap::<_, Vec<_>>::new();
        for job in std::mem::take(&mut self.untold).into_iter().filter_map(|id| self.posted(id)) {
            sites.entry(job.site()).or_default().push(job);
        }
        for (site, jobs) in sites {
            if !self.pollers.contains_key(&site) {
                let queue = self.handle.clone();
                let save = move |records| {
                    let adopted = queue.begin_change(|queue| {
                        queue.adopt(records);
                        Ok(())
                    });
                    adopted.blocking_recv().is_ok_and(|it| it.is_ok())
                };
                self.pollers
                    .extend(jobs[0].start_poller(Box::new(save)).and_then(Result::ok).map(|it| (site.clone(), it)));
            }
            match self.pollers.get(&site) {
                Some(poller) => drop(poller.send(Request::Follow(jobs))),
                None => {
                    self.untold.extend(jobs.iter().map(|job| job.record.summary.id));
                    self.wake_at(Some(stoker_model::now() + super::RETRY));
                }
            }
        }
    }

    fn adopt(&mut self, records: Vec<Record>) {
        for seen in records {
            let (id, sweep, started_at) = (seen.summary.id, seen.summary.sweep, seen.summary.started_at);
            if let Some(sweep) = sweep.filter(|sweep| {
                started_at.is_some() && self.jobs.get(sweep).is_some_and(|it| it.record.summary.state == State::Queued)
            }) {
                self.edit(sweep, |sweep| {
                    (sweep.summary.state, sweep.summary.started_at) = (State::Running, started_at)
                });
            }
            if self.edit(id, |record| *record = Record { cancel: record.cancel, ..seen }) {
                self.pass_on(id);
            }
        }
    }

    /// Asks the poller of a job, or of a sweep's first unfinished one. Gives nothing if there is none.
    pub fn ask_follower(&self, id: u64, request: impl FnOnce(Done) -> Request) -> Option<Pending> {
        let member = || self.jobs.get(&id).filter(|job| job.record.spec.is_on_cluster())?.awaited.first().copied();
        let (job, (done, pending)) = (self.posted(id).or_else(|| self.posted(member()?))?, oneshot::channel());
        self.pollers.get(&job.site())?.send(request(done)).ok().map(|()| pending)
    }

    /// Likewise, unless the job's cluster is known not to answer, when its poller is likely to be stuck waiting.
    pub fn consult_follower(&self, id: u64, request: impl FnOnce(Done) -> Request) -> Option<Pending> {
        self.jobs.get(&id).filter(|job| !job.is_troubled()).and_then(|_| self.ask_follower(id, request))
    }

    /// Has each poller do what is due, as after a sleep or a new daemon's start.
    pub fn freshen(&self) -> Vec<Pending> {
        if self.pollers.is_empty() || self.jobs.values().any(Active::is_troubled) {
            return Vec::new();
        }
        let ask = |poller: &stoker_clusters::poller::Handle| {
            let (done, pending) = oneshot::channel();
            poller.send(Request::Look(None, done)).ok().map(|()| pending)
        };
        self.pollers.values().filter_map(ask).collect()
    }
}
