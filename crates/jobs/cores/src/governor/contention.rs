//! Notices a task whose threads fight other programs for cores, from the time that they spend waiting to run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use libc::pid_t;
use stoker_host::proc::{run_and_wait, threads_of};

use super::process_tree::ProcessTree;

/// Samples are a tenth of the task's age apart, within these.
const PERIODS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A fight is worth a word if it has lasted this many seconds, and this part of the task's life.
const LEAST_FIGHT: (f64, f64) = (2.0, 0.25);

pub struct Contention {
    started: Instant,
    sampled: Instant,
    /// The seconds that each thread has run, and waited to.
    threads: HashMap<pid_t, (f64, f64)>,
    /// While it fought: the seconds that passed, and those that its threads ran and waited.
    fought: (f64, f64, f64),
}

impl Contention {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { started: now, sampled: now, threads: HashMap::new(), fought: (0.0, 0.0, 0.0) }
    }

    pub fn due(&self) -> Instant {
        self.sampled + ((self.sampled - self.started) / 10).clamp(PERIODS.0, PERIODS.1)
    }

    /// Gives the share of their time that its threads lost in fights, if those matter.
    pub fn sample(&mut self, process_tree: &ProcessTree, cores: u32) -> Option<f64> {
        let (now, before) = (Instant::now(), std::mem::take(&mut self.threads));
        let seconds = (now - std::mem::replace(&mut self.sampled, now)).as_secs_f64();
        let (mut ran, mut waited, mut is_parallel) = (0.0, 0.0, false);
        for member in process_tree.busy() {
            let mut eager = 0;
            for (thread, times) in threads_of(member.id).filter_map(|it| Some((it, run_and_wait(member.id, it)?))) {
                let earlier = before.get(&thread).unwrap_or(&times);
                let (run, wait) = (times.0 - earlier.0, times.1 - earlier.1);
                (ran, waited, eager) = (ran + run, waited + wait, eager + u32::from(run + wait > seconds / 2.0));
                self.threads.insert(thread, times);
            }
            is_parallel |= eager > 1;
        }
        // A task that fills the cores itself waits for nobody else.
        if is_parallel && waited > 0.5 * ran && ran < 0.75 * f64::from(cores) * seconds {
            self.fought = (self.fought.0 + seconds, self.fought.1 + ran, self.fought.2 + waited);
        }
        let (lasted, ran, waited) = self.fought;
        (lasted >= LEAST_FIGHT.0.max(LEAST_FIGHT.1 * (now - self.started).as_secs_f64()))
            .then(|| waited / (ran + waited))
    }
}
