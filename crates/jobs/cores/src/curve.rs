//! Learns a job's speed-up from its rate of progress before and after each change of size.
//!
//! Only neighbouring stretches are compared, since a job's steps change as it goes from one phase to another.

use std::collections::VecDeque;

/// Assumed until something is measured. It is hopeful, so that an unknown job gets cores to show what it can do.
pub const ASSUMED_PARALLEL: f64 = 0.95;
/// How much that counts, against a measured pair of rates.
const PRIOR_WEIGHT: f64 = 0.02;
const MOST_PAIRS: usize = 8;
/// Seconds for which a measurement is believed.
const MEMORY: f64 = 600.0;
/// The least that gives a rate.
const LEAST_STEPS: u64 = 3;
const LEAST_SECONDS: f64 = 1.0;

/// Amdahl's law, for a job whose work is `parallel` in that part.
pub fn speed_up(parallel: f64, cores: u32) -> f64 {
    1.0 / (1.0 - parallel + parallel / f64::from(cores))
}

/// Adds up steps until they give a rate.
#[derive(Debug, Default)]
pub struct Stretch {
    /// The first steps that it is given began before it did.
    has_begun: bool,
    steps: u64,
    seconds: f64,
    waited: f64,
}

impl Stretch {
    /// When it has enough, gives the steps a second and the share of the time spent waiting, and starts again.
    pub fn add(&mut self, steps: u64, seconds: f64, waited: f64) -> Option<(f64, f64)> {
        if steps == 0 || !std::mem::replace(&mut self.has_begun, true) {
            return None;
        }
        (self.steps, self.seconds, self.waited) = (self.steps + steps, self.seconds + seconds, self.waited + waited);
        (self.steps >= LEAST_STEPS && self.seconds >= LEAST_SECONDS).then(|| {
            let whole = std::mem::replace(self, Self { has_begun: true, ..Self::default() });
            (whole.steps as f64 / whole.seconds, whole.waited / whole.seconds)
        })
    }
}

#[derive(Debug)]
struct Pair {
    sizes: (u32, u32),
    ratio: f64,
    time: f64,
}

/// One job's.
#[derive(Debug, Default)]
pub struct Curve {
    stretch: Stretch,
    /// The size that the stretch is at.
    cores: u32,
    /// The size and the rate of the last whole stretch.
    last: Option<(u32, f64)>,
    pairs: VecDeque<Pair>,
    fitted: Option<f64>,
}

impl Curve {
    /// Takes some whole steps that were made on `cores`.
    pub fn observe(&mut self, cores: u32, steps: u64, seconds: f64, now: f64) {
        if std::mem::replace(&mut self.cores, cores) != cores {
            self.stretch = Stretch::default();
        }
        let Some((rate, _)) = self.stretch.add(steps, seconds, 0.0) else { return };
        let before = self.last.replace((cores, rate)).filter(|&(size, _)| size != cores);
        self.pairs.extend(before.map(|(size, earlier)| Pair {
            sizes: (size, cores),
            ratio: rate / earlier,
            time: now,
        }));
        let is_stale = self.pairs.len() > MOST_PAIRS || self.pairs.front().is_some_and(|pair| now - pair.time > MEMORY);
        if is_stale {
            self.pairs.pop_front();
        }
        if is_stale || before.is_some() {
            self.fitted = self.fit();
        }
    }

    /// Drops the steps under way, for a job that is paused or has to share its cores.
    pub fn interrupt(&mut self) {
        self.stretch = Stretch::default();
    }

    /// The size at which its rate was last measured.
    pub fn measured_at(&self) -> Option<u32> {
        self.last.map(|(cores, _)| cores)
    }

    /// The parallel part of its work, once sizes far enough apart have been compared.
    pub fn parallel(&self) -> Option<f64> {
        self.fitted
    }

    fn fit(&self) -> Option<f64> {
        let tells = |pair: &Pair| (f64::from(pair.sizes.0) / f64::from(pair.sizes.1)).ln().abs() > 0.2;
        self.pairs.iter().any(tells).then_some(())?;
        let error = |parallel: f64| {
            let miss = |pair: &Pair| speed_up(parallel, pair.sizes.1) / speed_up(parallel, pair.sizes.0) / pair.ratio;
            let misses: f64 = self.pairs.iter().map(|pair| miss(pair).ln().powi(2)).sum();
            misses + PRIOR_WEIGHT * (parallel - ASSUMED_PARALLEL).powi(2)
        };
        // The candidates are closest near 1, where a small difference matters most.
        let candidates = (0..=50).map(|step| 1.0 - (f64::from(step) / 50.0).powi(2));
        candidates.map(|it| (error(it), it)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parallel)| parallel)
    }
}
