//! Which of the files that a job has deleted may go from the store too, while the job runs or after it has failed.
//!
//! A job may delete its last checkpoint first, and die before the next is whole. So a deleted file stays in the store
//! until the job has written its successor.

use std::collections::{BTreeMap, BTreeSet};

use stoker_model::Time;

/// More checkpoints than this are judged as one, since each is compared with every file.
const MOST_GROUPS: usize = 32;

/// How sure it is that a file is whole. A process that dies closes its files too.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Open,
    Closed,
    /// The job went on after closing it.
    Finished,
}

pub struct Deleted<'a> {
    pub name: &'a str,
    pub size: u64,
    /// None if it was downloaded, and so is older than all that a job wrote here.
    pub modified: Option<Time>,
}

/// A file that a job wrote, and still has.
pub struct Written<'a> {
    pub name: &'a str,
    pub size: u64,
    pub created: Time,
    pub modified: Time,
    pub state: State,
}

pub fn without_digits(name: &str) -> String {
    name.replace(|it: char| it.is_ascii_digit(), "")
}

/// A log is no successor of a checkpoint.
pub fn kind(name: &str) -> String {
    let last = name.rsplit('/').next().unwrap_or_default();
    without_digits(last.rsplit_once('.').map_or("", |it| it.1))
}

/// The files of one checkpoint have the same first number in their paths, and go together.
pub fn number(name: &str) -> &str {
    name.split(|it: char| !it.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap_or_default()
}

fn has_successor(group: &[&Deleted], written: &[Written]) -> bool {
    let kinds = BTreeSet::from_iter(group.iter().map(|it| kind(it.name)));
    let since = group.iter().max_by_key(|it| it.size).and_then(|it| it.modified);
    let newer = || written.iter().filter(|it| Some(it.modified) >= since);
    // A file that was only renamed has kept its time.
    let is_like = |it: &&Written| kinds.contains(&kind(it.name)) || Some(it.modified) == since;
    let closed = Vec::from_iter(newer().filter(is_like).filter(|it| it.state != State::Open));
    let Some(last_created) = closed.iter().map(|it| it.created).reduce(f64::max) else { return false };
    if closed.iter().map(|it| it.size).sum::<u64>() >= group.iter().map(|it| it.size).sum() {
        return true;
    }
    // It is smaller. That is believed if saving is over, and it is not much less than one file of each name.
    let mut sizes = BTreeMap::new();
    for deleted in group {
        let size = sizes.entry(without_digits(deleted.name)).or_insert(0);
        *size = deleted.size.max(*size);
    }
    let is_saving = newer().any(|it| it.state != State::Finished && (is_like(&it) || it.created >= last_created));
    !is_saving && 4 * closed.iter().map(|it| it.size).sum::<u64>() >= 3 * sizes.values().sum::<u64>()
}

/// The names of those that have successors.
pub fn superseded(deleted: &[Deleted], written: &[Written]) -> BTreeSet<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    deleted.iter().for_each(|it| groups.entry(number(it.name)).or_default().push(it));
    if groups.len() > MOST_GROUPS {
        groups = [("", deleted.iter().collect())].into();
    }
    groups.values().filter(|group| has_successor(group, written)).flatten().map(|it| it.name.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::State::*;
    use super::*;

    /// The deleted files were written at time 0, and the others one after another from time 1.
    fn gone(deleted: &[(&str, u64)], written: &[(&str, u64, State)]) -> Vec<String> {
        let deleted = Vec::from_iter(deleted.iter().map(|&(name, size)| Deleted { name, size, modified: Some(0.0) }));
        let written = written.iter().zip(1..).map(|(&(name, size, state), time)| {
            let time = f64::from(time);
            Written { name, size, created: time, modified: time, state }
        });
        superseded(&deleted, &Vec::from_iter(written)).into_iter().collect()
    }

    #[test]
    fn a_checkpoint_goes_when_another_is_whole() {
        let old = [("1.pt", 100)];
        assert_eq!(gone(&old, &[("2.pt", 100, Closed)]), ["1.pt"]);
        assert_eq!(gone(&old, &[("log.txt", 5, Open), ("2.pt", 98, Finished)]), ["1.pt"]);
        assert_eq!(gone(&old, &[("2.pt", 100, Finished), ("3.pt", 5, Open)]), ["1.pt"]);
        assert_eq!(gone(&[("1.pt", 100), ("2.pt", 100)], &[("3.pt", 100, Closed)]), ["1.pt", "2.pt"]);
    }

    #[test]
    fn the_last_whole_checkpoint_stays() {
        for written in [("2.pt", 100, Open), ("2.pt", 98, Closed), ("2.pt", 10, Finished), ("log.txt", 999, Finished)] {
            assert!(gone(&[("1.pt", 100)], &[written]).is_empty());
        }
        assert!(gone(&[("1.pt", 0)], &[]).is_empty());
        let parts = [("1/model.pt", 100), ("1/optimizer.pt", 200), ("1/step.json", 2)];
        assert!(gone(&parts, &[("2/step.json", 2, Finished), ("2/model.pt", 100, Finished)]).is_empty());
        let shards = [("1/0.pt", 100), ("1/1.pt", 100)];
        assert!(gone(&shards, &[("2/0.pt", 100, Finished), ("2/1.pt.tmp", 50, Open)]).is_empty());
    }
}
