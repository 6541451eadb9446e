//! The queued jobs, arranged so that the work of a turn doesn't grow with their number.
//!
//! Jobs with the same needs share a FIFO queue, a *line*. If its first job has to wait, so do the rest, and the scheduler
//! checks only the first. Lines that need the same cores and GPUs form a *group*, of which a turn looks at the first
//! few. A job that backs off before a retry joins its line when that ends.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stoker_local::gpus::VISIBLE_VARIABLE;
use stoker_model::Time;
use stoker_model::admission::{Demand, Pool, Wait};

use super::Active;

/// How many blocked lines of its group a job can pass, for having a shorter time limit or needing less memory.
const MOST_PASSED: usize = 100;

/// The least goes first. It ends with the job's id.
pub type Rank = (i64, u64);

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    /// Without its memory.
    demand: Demand,
    /// Stands for the GPUs that it may have, which can change.
    visible: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LineKey {
    memory: u64,
    longest: Option<u64>,
    sweep: Option<u64>,
}

#[derive(Default)]
struct Line {
    ranks: BTreeSet<Rank>,
    /// Why the last one that was looked at waits.
    wait: Option<Wait>,
}

#[derive(Default)]
struct Group {
    lines: HashMap<LineKey, Line>,
    /// Each line, by the rank of its first job.
    fronts: BTreeMap<Rank, LineKey>,
    /// As a line's.
    wait: Option<Wait>,
}

#[derive(Default)]
pub struct WaitingJobs {
    groups: HashMap<GroupKey, Group>,
    /// The ends of back-offs, as bits, which order positive times as they are ordered, and their jobs.
    backoffs: BTreeSet<(u64, u64)>,
    /// Whether priorities are ignored.
    is_by_id: bool,
}

fn keys(job: &Active) -> (GroupKey, LineKey) {
    let (record, demand) = (&job.record, &job.demand);
    let visible = job.context.variable(VISIBLE_VARIABLE).filter(|_| !demand.gpus.is_empty()).map(String::from);
    (
        GroupKey { demand: Demand { allowed: None, memory: 0, ..demand.clone() }, visible },
        LineKey { memory: demand.memory, longest: record.longest().map(f64::to_bits), sweep: record.summary.sweep },
    )
}

impl Group {
    fn change(&mut self, key: LineKey, change: impl FnOnce(&mut BTreeSet<Rank>) -> bool) {
        let ranks = &mut self.lines.entry(key).or_default().ranks;
        ranks.first().map(|front| self.fronts.remove(front));
        change(ranks);
        match ranks.first() {
            Some(&front) => drop(self.fronts.insert(front, key)),
            None => drop(self.lines.remove(&key)),
        }
    }
}

impl WaitingJobs {
    pub fn new(is_by_id: bool) -> Self {
        Self { is_by_id, ..Self::default() }
    }

    pub fn rank(&self, job: &Active) -> Rank {
        if self.is_by_id { (0, job.record.summary.id) } else { job.record.rank() }
    }

    pub fn insert(&mut self, job: &Active, now: Time) {
        if let Some(end) = job.record.next_change(now) {
            self.backoffs.insert((end.to_bits(), job.record.summary.id));
        } else {
            let ((group, line), rank) = (keys(job), self.rank(job));
            self.groups.entry(group).or_default().change(line, |ranks| ranks.insert(rank));
        }
    }

    pub fn remove(&mut self, job: &Active) {
        let ((key, line), rank) = (keys(job), self.rank(job));
        job.record.not_before.map(|end| self.backoffs.remove(&(end.to_bits(), rank.1)));
        let Some(group) = self.groups.get_mut(&key) else { return };
        group.change(line, |ranks| ranks.remove(&rank));
        if group.lines.is_empty() {
            self.groups.remove(&key);
        }
    }

    /// When the first back-off ends.
    pub fn next_change(&self) -> Option<Time> {
        self.backoffs.first().map(|&(end, _)| f64::from_bits(end))
    }

    /// Takes out a job whose back-off has ended, for it to be inserted again.
    pub fn pop_due(&mut self, now: Time) -> Option<u64> {
        self.next_change().filter(|&end| end <= now).and_then(|_| self.backoffs.pop_first()).map(|(_, id)| id)
    }

    /// The ids of the jobs to look at, from the front of each line.
    pub fn fronts(&self, capacity: &Pool) -> impl Iterator<Item = impl Iterator<Item = u64>> {
        self.groups.iter().flat_map(|(key, group)| {
            let most = capacity.most_at_once(&key.demand);
            let lines = group.fronts.values().take(most.saturating_add(MOST_PASSED)).map(|key| &group.lines[key]);
            lines.map(move |line| line.ranks.iter().take(most.saturating_add(1)).map(|rank| rank.1))
        })
    }

    /// Takes the job's reason as that of those too far back to be looked at.
    pub fn note_wait(&mut self, job: &Active) {
        let (group, line) = keys(job);
        let Some(group) = self.groups.get_mut(&group).filter(|_| job.wait.is_some()) else { return };
        group.lines.entry(line).and_modify(|line| line.wait = job.wait);
        group.wait = job.wait.filter(|&wait| wait != Wait::Sweep).or(group.wait);
    }

    pub fn wait(&self, job: &Active) -> Option<Wait> {
        job.wait.or_else(|| {
            let (group, line) = keys(job);
            let group = self.groups.get(&group)?;
            group.lines.get(&line)?.wait.or(group.wait)
        })
    }
}
