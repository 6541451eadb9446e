//! Keeps what is known of the running tasks, and turns the policy's grants into orders. Its caller tells it the time.

use std::collections::BTreeMap;

use crate::placement::{Request, place};
use crate::policy::{Allocation, Grant, Kind, Policy, Snapshot, decide};
use crate::topology::Cpu;
use crate::tracker::Tracker;
pub use crate::tracker::{LONGEST_PAUSE, TURN};
use crate::view::Sharing;
use crate::wire::{Hello, Order, Range, Report};

/// What there is to share, and how.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Settings {
    pub cores: u32,
    /// Empty where CPUs are not this arbiter's to assign.
    pub cpus: Vec<Cpu>,
    pub policy: Policy,
    pub allocation: Allocation,
}

/// Names a task. Keys sort in the order that tasks started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u64, u64);

/// Why a job can't be resized.
#[derive(Debug, PartialEq)]
pub enum ResizeError {
    /// None of its tasks is running.
    NotRunning,
    /// It was started without a range.
    NotElastic,
    /// It was started with this maximum.
    AboveMost(u32),
    /// Only so many are left for each of its tasks by jobs that can't be paused.
    NoRoom(u32),
}

/// One machine's.
#[derive(Default)]
pub struct Arbiter {
    /// May be changed at any time.
    pub settings: Settings,
    tasks: BTreeMap<Key, Tracker>,
    joined: u64,
}

impl Arbiter {
    /// The task has its first order after the next [`Self::turn`].
    pub fn join(&mut self, hello: Hello, now: f64) -> Key {
        self.joined += 1;
        let key = Key((hello.started_at * 1e6) as u64, self.joined);
        self.tasks.insert(key, Tracker::new(hello, now));
        key
    }

    /// Frees its cores.
    pub fn leave(&mut self, key: Key) {
        self.tasks.remove(&key);
    }

    /// Whether time can change any order.
    pub fn has_elastic_tasks(&self) -> bool {
        self.tasks.values().any(|task| task.hello.is_elastic())
    }

    /// Gives whether it calls for a turn at once.
    pub fn hear(&mut self, key: Key, report: Report, now: f64) -> bool {
        let Some(task) = self.tasks.get_mut(&key) else { return false };
        let state = |report: &Report| (report.cores, report.held, report.refuses_pause);
        let is_news = state(&report) != state(&task.report);
        task.hear(report, self.settings.cores, now);
        is_news
    }

    /// Sets the range of a job's elastic tasks, or with none gives them back the one that they started with.
    pub fn resize(&mut self, job: &str, range: Option<Range>) -> Result<(), ResizeError> {
        let (own, others): (Vec<_>, Vec<_>) = self.tasks.values_mut().partition(|task| task.hello.job == job);
        if own.is_empty() {
            return Err(ResizeError::NotRunning);
        }
        let (own, fixed): (Vec<_>, Vec<_>) = own.into_iter().partition(|task| task.hello.is_elastic());
        let started =
            own.iter().map(|task| task.hello.range).min_by_key(|range| range.1).ok_or(ResizeError::NotElastic)?;
        if let Some((least, most)) = range {
            let unpausable = others.iter().chain(&fixed).filter(|task| task.kind() != Kind::Pausable);
            let room = self.settings.cores.saturating_sub(unpausable.map(|task| task.range().0).sum());
            let room = (room / own.len() as u32).max(started.0);
            if most > started.1 {
                return Err(ResizeError::AboveMost(started.1));
            } else if least > room {
                return Err(ResizeError::NoRoom(room));
            }
        }
        own.into_iter().for_each(|task| task.hello.by_hand = range.filter(|&range| range != task.hello.range));
        Ok(())
    }

    /// Decides, and gives the orders that have changed.
    pub fn turn(&mut self, now: f64) -> Vec<(Key, Order)> {
        let Settings { cores, policy, allocation, .. } = self.settings;
        let mut claims: Vec<_> = self.tasks.values_mut().map(|task| task.claim(cores, now)).collect();
        // Every other job is measured by growing into the cores that its neighbour's trial frees.
        let on_trial = claims.iter_mut().filter(|claim| claim.trial.is_some() && claim.cores > 0);
        on_trial.skip(1).step_by(2).for_each(|claim| claim.trial = None);
        let mut grants = decide(&Snapshot { cores, policy, allocation, claims });
        self.hold_back_growth(&mut grants);

        let taken: u32 = grants.iter().map(|grant| grant.own).sum();
        let is_crowded = taken > cores;
        let requests: Vec<_> = (self.tasks.values().zip(&grants))
            .map(|(task, grant)| Request { count: if is_crowded { 0 } else { grant.own }, present: &task.cpus })
            .collect();
        let placements = place(&self.settings.cpus, &requests);
        let is_full = taken as usize >= self.settings.cpus.len();

        let mut orders = Vec::new();
        for (((&key, task), grant), cpus) in self.tasks.iter_mut().zip(grants).zip(placements) {
            // While CPUs are free, the kernel places threads better: it also knows of other users' jobs. But only a mask
            // holds TensorFlow and JAX below their maximum.
            let needs_mask = is_full || grant.cores < task.hello.range.1.min(cores);
            let is_pinned = task.hello.is_elastic() && needs_mask && grant.own >= grant.cores;
            task.cpus = cpus;
            if task.take(grant, is_pinned, is_crowded, now) {
                orders.extend(task.order.clone().map(|order| (key, order)));
            }
        }
        orders
    }

    /// A job grows only into cores that the others have let go of.
    fn hold_back_growth(&self, grants: &mut [Grant]) {
        let owing = self.tasks.values().zip(&*grants).filter(|(task, _)| task.report.held.is_none());
        let mut owed: u32 = owing.map(|(task, grant)| task.report.cores.saturating_sub(grant.cores)).sum();
        owed = owed.saturating_sub(self.settings.cores.saturating_sub(grants.iter().map(|grant| grant.own).sum()));
        for (task, grant) in self.tasks.values().zip(grants).filter(|(_, grant)| grant.cores > 0) {
            let withheld = grant.cores.saturating_sub(task.granted().max(task.range().0)).min(owed);
            owed -= withheld;
            (grant.cores, grant.own) = (grant.cores - withheld, grant.own.saturating_sub(withheld));
        }
    }

    /// Gives nothing for a job that runs.
    pub fn why_paused(&self, job: &str) -> Option<String> {
        let task = self.tasks.values().find(|task| task.hello.kind == Kind::Pausable && task.hello.job == job)?;
        task.order.as_ref().filter(|order| order.cores == 0).map(|order| order.reason.clone())
    }

    /// For the API.
    pub fn view(&self) -> Sharing {
        let Settings { cores, policy, allocation, .. } = self.settings;
        let tasks = self.tasks.values().filter(|task| task.order.is_some()).map(|task| task.view(cores)).collect();
        Sharing { cores, policy, allocation: (policy != Policy::Learn).then_some(allocation), tasks }
    }
}
