//! Applies the scaling rule to the threads and workers as a pass goes on.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use stoker_recipes::budget::grant;

use crate::rules::scale::{Load, scale_workers};
use crate::run::Engine;

const PERIOD: Duration = Duration::from_millis(500);
/// Work comes a batch at a time, so a period with fewer says little.
const LEAST_BATCHES: u64 = 3;

/// Totals at the start of the period.
pub struct Scaler {
    since: Instant,
    batches: u64,
    waited: f64,
    busy: [f64; 3],
}

fn loads(engine: &Engine) -> [(usize, f64); 3] {
    [engine.pool.load(), engine.processes.load(), engine.ray.load()]
}

impl Scaler {
    pub fn new(engine: &Engine, batches: u64, waited: f64) -> Self {
        Self { since: Instant::now(), batches, waited, busy: loads(engine).map(|(_, busy)| busy) }
    }

    /// Takes the totals so far: of the batches given, and of the seconds that the training loop has waited.
    pub fn tick(&mut self, engine: &Engine, batches: u64, waited: f64) {
        let (period, waited_now) = (self.since.elapsed(), waited - self.waited);
        let is_starved = waited_now > PERIOD.as_secs_f64();
        if period < PERIOD || (batches - self.batches < LEAST_BATCHES && !is_starved) || !engine.options.uses("scale") {
            return;
        }
        let (seconds, loads) = (period.as_secs_f64(), loads(engine));
        let scaled = |group: usize, most| {
            let (allowed, busy) = loads[group];
            scale_workers(Load {
                waiting: waited_now / seconds,
                busy: (busy - self.busy[group]) / seconds,
                allowed: allowed.max(1),
                most,
            })
        };
        let cores = grant().unwrap_or(usize::MAX);
        let usage = (loads[0].1 - self.busy[0]) / seconds / engine.options.threads.min(cores) as f64;
        engine.has_time.store(waited_now < 0.02 * seconds && usage < 0.7, Relaxed);
        engine.pool.allow(scaled(0, engine.options.threads.min(cores)));
        engine.processes.allow(scaled(1, engine.processes.most.min(cores)));
        engine.ray.allow(scaled(2, engine.ray.most));
        *self = Self::new(engine, batches, waited);
    }
}
