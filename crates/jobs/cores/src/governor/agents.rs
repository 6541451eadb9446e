//! The Python processes of an elastic task, and the sizes that they have acknowledged.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use libc::pid_t;
use stoker_attach::channel::{Channel, Progress, Size};

use super::process_tree::ProcessTree;

/// A process shares in the task's threads for this long after it was last busy.
const WORK_MEMORY: Duration = Duration::from_secs(2);

struct Agent {
    address: String,
    /// The last that it was sent.
    size: Size,
    is_sent: bool,
    /// The most threads that it may be running.
    need: u32,
    is_loading: bool,
    is_single: bool,
    busy_at: Option<Instant>,
}

#[derive(Default)]
pub struct Agents {
    /// By their ids here, which in a container are not their own.
    all: BTreeMap<pid_t, Agent>,
    most_ever: u32,
}

impl Agents {
    pub fn hear(&mut self, progress: &Progress) {
        // After an `exec`, a process has a new agent.
        if self.all.get(&progress.process).is_some_and(|agent| agent.address != progress.address) {
            self.all.remove(&progress.process);
        }
        let agent = self.all.entry(progress.process).or_insert_with(|| Agent {
            address: progress.address.clone(),
            size: Size::default(),
            is_sent: false,
            need: progress.threads,
            is_loading: false,
            is_single: false,
            busy_at: None,
        });
        (agent.is_loading, agent.is_single) = (progress.is_loading, progress.is_single);
        agent.is_sent &= !progress.asks;
        if progress.acknowledged == agent.size.serial && agent.size.serial > 0 {
            agent.need = agent.size.threads;
        }
    }

    /// Notes which are working, and forgets those that have ended.
    pub fn note_work(&mut self, process_tree: &ProcessTree, channel: &Channel) {
        let ended = Vec::from_iter(self.all.keys().copied().filter(|&id| !ProcessTree::is_alive(id)));
        ended.iter().filter_map(|id| self.all.remove(id)).for_each(|agent| channel.forget(&agent.address));
        for member in process_tree.busy() {
            self.all.entry(member.id).and_modify(|agent| agent.busy_at = Some(Instant::now()));
        }
    }

    /// Shares `compute` cores among the processes that are working. Gives the threads that each is to have.
    pub fn order(&mut self, channel: &Channel, cores: u32, compute: u32) -> u32 {
        let works = |agent: &&Agent| !agent.is_single && agent.busy_at.is_some_and(|it| it.elapsed() < WORK_MEMORY);
        let threads = (compute / (self.all.values().filter(works).count() as u32).max(1)).max(1);
        self.most_ever = self.most_ever.max(threads);
        self.all.retain(|_, agent| {
            if (agent.size.cores, agent.size.threads) != (cores, threads) {
                agent.size = Size { serial: agent.size.serial + 1, cores, threads };
                (agent.is_sent, agent.need) = (false, agent.need.max(threads));
            }
            if agent.is_sent {
                return true;
            }
            let sent = channel.answer(&agent.address, agent.size);
            agent.is_sent = sent.is_ok();
            sent.err().is_none_or(|error| error.kind() == ErrorKind::WouldBlock)
        });
        threads
    }

    /// The most threads that any may be running, if there are any.
    pub fn need(&self) -> Option<u32> {
        self.all.values().map(|agent| agent.need).max()
    }

    pub fn most_ever(&self) -> u32 {
        self.most_ever
    }

    pub fn contains(&self, id: pid_t) -> bool {
        self.all.contains_key(&id)
    }

    pub fn is_loading(&self) -> bool {
        self.all.values().any(|agent| agent.is_loading)
    }
}
