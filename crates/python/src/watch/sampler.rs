//! The thread that takes the profile, and notices files that are slow to read.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::blocked::{self, Access};
use super::threads::Context;
use super::{Role, Watched, gil, nanoseconds, now, seconds};

/// In nanoseconds. The period grows by its first length with each `SAMPLES_A_STEP`, up to its longest.
const FIRST_PERIOD: u64 = 20_000_000;
const LONGEST_PERIOD: u64 = 200_000_000;
const SAMPLES_A_STEP: u64 = 100;
/// The period is also at least this many times the CPU time of a sample.
const COST_FACTOR: u64 = 300;
/// After a look that found a thread waiting for a file, the next 16 come this soon.
const POLL: u64 = 2_000_000;
/// Files are slow while this many of the last 16 looks found that.
const SLOW_LOOKS: u32 = 5;

#[derive(Default)]
struct Waits {
    looks: u16,
    last: Option<Access>,
}

impl Waits {
    fn tell(&mut self, watched: &Watched, access: &Access) {
        if self.looks.count_ones() >= SLOW_LOOKS && self.last.as_ref() != Some(access) {
            let Access { path, open } = self.last.insert(access.clone());
            gil::with_frame(watched.thread.load(Relaxed), false, |frame| {
                // The thread may have gone on to another sample while this one waited for the GIL.
                if blocked::access(watched.task.load(Relaxed)).is_some_and(|it| it.path == *path) {
                    watched.observer.call_method1(frame.py(), "wait_for_file", (&frame, &*path, *open))?;
                }
                Ok(())
            });
        }
    }
}

/// It stands for the time since the last one, in which a call may have kept the GIL.
fn sample(watched: &Watched, since: u64, is_waiting: bool) {
    watched.samples.fetch_add(1, Relaxed);
    gil::with_frame(watched.thread.load(Relaxed), true, |frame| {
        let length = seconds(now() - since);
        watched.observer.call_method1(frame.py(), "sample", (&frame, length, is_waiting)).map(drop)
    });
}

pub fn run(context: &Context) {
    let (mut waits, mut since, mut period, mut is_needed) = (Waits::default(), now(), FIRST_PERIOD / 2, true);
    let mut cost = 0;
    loop {
        let left = (since + period).saturating_sub(now());
        let time = if waits.looks != 0 { left.min(POLL) } else { left };
        let Some(mut watches) = context.sleep(if is_needed { Duration::from_nanos(time) } else { Duration::MAX })
        else {
            return;
        };
        watches.retain(|it| it.role != Role::Waits);
        if !std::mem::replace(&mut is_needed, !watches.is_empty()) {
            since = now();
        }
        let (is_due, cpu) = (now() >= since + period, nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID));
        waits.looks <<= 1;
        for watched in watches.iter().filter(|it| it.began.load(Relaxed) != 0) {
            let access = blocked::access(watched.task.load(Relaxed));
            if is_due {
                sample(watched, since, access.is_some());
                cost = (cost * 7 + (nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID) - cpu)) / 8;
            }
            if let Some(access) = access {
                waits.looks |= 1;
                waits.tell(watched, &access);
            }
        }
        if is_due {
            let steps = watches.iter().map(|it| it.samples.load(Relaxed) / SAMPLES_A_STEP).min().unwrap_or(0);
            let mean = (FIRST_PERIOD * (1 + steps)).min(LONGEST_PERIOD).max(cost * COST_FACTOR);
            since = now();
            // An even period could keep step with the loader. The clock's last digits are as good as random.
            period = mean / 2 + mean / 1024 * (since % 1021);
        }
    }
}
