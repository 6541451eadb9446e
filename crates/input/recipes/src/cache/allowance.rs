//! Spreads the filling of the cache over epochs, so that none of them is much slower than the first, or than stock.
//!
//! A process has a *balance* of CPU time, which filling spends. Three things add to it:
//! - a hundredth of all the process's time, which nobody notices;
//! - what hits save, so that filling speeds up as it goes;
//! - a share of the time of native work, which is far enough ahead of stock to afford it.
//!
//! The last of these only tops up a [`FLOAT`]. What may never be wanted again gets only what is beyond that.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Offer;

/// In nanoseconds. A process starts with this, which is enough for a small data set.
const FLOAT: i64 = 15_000_000;
/// What one epoch leaves unspent must not slow the next.
const MOST: i64 = 4 * FLOAT;
const PROCESS_SHARE: i64 = 100;
/// Of native work and its filling together.
const NATIVE_SHARE: f64 = 0.16;

fn now(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

fn nanoseconds(time: Duration) -> i64 {
    time.as_nanos().min(1 << 50) as i64
}

/// Measures the CPU time of one thread.
pub(crate) struct Stopwatch(Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(now(ClockId::ThreadCPUTime))
    }

    pub fn elapsed(&self) -> Duration {
        now(ClockId::ThreadCPUTime).saturating_sub(self.0)
    }
}

pub(super) struct Allowance {
    balance: AtomicI64,
    /// The process's time when its share was last added.
    paid_until: AtomicI64,
}

impl Allowance {
    pub fn new() -> Self {
        Self { balance: FLOAT.into(), paid_until: nanoseconds(now(ClockId::ProcessCPUTime)).into() }
    }

    fn add(&self, amount: i64, most: i64) {
        let _ = self.balance.fetch_update(Relaxed, Relaxed, |old| (old < most).then(|| most.min(old + amount)));
    }

    /// Counts time that a hit has saved.
    pub fn save(&self, time: Duration) {
        self.add(nanoseconds(time), MOST.max(nanoseconds(time)));
    }

    /// Counts native work.
    pub fn work(&self, time: Duration) {
        self.add(nanoseconds(time.mul_f64(NATIVE_SHARE)), FLOAT);
    }

    pub fn spend(&self, time: Duration) {
        self.balance.fetch_sub(nanoseconds(time), Relaxed);
    }

    /// Whether there is time for an `offer` whose writing takes `cost`. The lower the balance, the less extra work it
    /// will pay for, so the results that are nearly free are kept first.
    pub fn covers(&self, offer: &Offer, cost: Duration) -> bool {
        let time = nanoseconds(now(ClockId::ProcessCPUTime));
        let needed = match offer.repeats {
            true => (0.9 * FLOAT as f64 * offer.extra.div_duration_f64(offer.saves).min(1.0)) as i64,
            false => FLOAT + nanoseconds(cost),
        };
        self.add((time - self.paid_until.swap(time, Relaxed)).max(0) / PROCESS_SHARE, MOST.max(needed));
        self.balance.load(Relaxed) >= needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// Each epoch's cost for a sample, in units of a miss.
    fn epochs(native: f64, fill: f64, hit: f64, extra: f64) -> Vec<f64> {
        let mut cached = [false; 4000];
        let offer =
            Offer { length: 0, saves: MILLISECOND, extra: MILLISECOND.mul_f64(extra), repeats: true, is_free: false };
        let epoch = |_| {
            let allowance = Allowance::new();
            let mut sample = |index: usize| {
                let cached = &mut cached[index * 1237 % 4000];
                // The process's share, since this takes no time.
                allowance.save(MILLISECOND / PROCESS_SHARE as u32);
                if *cached {
                    allowance.save(MILLISECOND.mul_f64(1.0 - hit));
                    return hit;
                }
                *cached = allowance.covers(&offer, Duration::ZERO);
                let cost = if *cached { fill } else { 0.0 };
                allowance.spend(MILLISECOND.mul_f64(cost));
                allowance.work(MILLISECOND.mul_f64(native * (1.0 + cost)));
                1.0 + cost
            };
            (0..4000).map(&mut sample).sum::<f64>() / 4000.0
        };
        (0..4).map(epoch).collect()
    }

    #[test]
    fn filling_is_spread_over_a_few_epochs() {
        let native = epochs(1.0, 0.5, 0.3, 0.3);
        assert!(native.iter().all(|&cost| cost < 1.25) && native[3] < 0.31, "{native:?}");
        let stock = epochs(0.0, 0.05, 0.3, 0.0);
        assert!(stock.iter().all(|&cost| cost < 1.02) && stock[3] < 0.31, "{stock:?}");
    }
}
