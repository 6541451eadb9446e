//! Where the time goes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The time that something has taken, over how many samples.
#[derive(Default)]
pub struct Meter {
    nanoseconds: AtomicU64,
    samples: AtomicU64,
}

impl Meter {
    pub fn add(&self, time: Duration, samples: usize) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        self.samples.fetch_add(samples as u64, Relaxed);
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.add(started.elapsed(), 0);
        result
    }

    pub fn seconds(&self) -> f64 {
        self.nanoseconds.load(Relaxed) as f64 / 1e9
    }

    pub fn samples(&self) -> u64 {
        self.samples.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Meters {
    pub steps: Vec<Meter>,
    /// Reading files in order, and iterables.
    pub sources: Vec<Meter>,
    /// Computing what steps have only described.
    pub deferred: Meter,
    pub batching: Meter,
    /// What a trip to a worker takes beyond its steps.
    pub moving: Meter,
    pub caching: Meter,
}

impl Meters {
    pub fn new(steps: usize, sources: usize) -> Self {
        let meters = |count| (0..count).map(|_| Meter::default()).collect();
        Self { steps: meters(steps), sources: meters(sources), ..Self::default() }
    }
}

/// How many of a group are busy, summed over time.
pub struct Usage {
    count: usize,
    since: Instant,
    seconds: f64,
}

impl Usage {
    pub fn new() -> Self {
        Self { count: 0, since: Instant::now(), seconds: 0.0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn change(&mut self, by: isize, now: Instant) {
        self.seconds += self.count as f64 * (now - self.since).as_secs_f64();
        (self.count, self.since) = (self.count.saturating_add_signed(by), now);
    }

    pub fn seconds(&self) -> f64 {
        self.seconds + self.count as f64 * self.since.elapsed().as_secs_f64()
    }
}
