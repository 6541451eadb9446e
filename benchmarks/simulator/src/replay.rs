//! Runs jobs a second at a time. The policy sees only their steps, with noise, as it does of real ones.

use stoker_cores::arbiter::{Arbiter, Key, Settings};
use stoker_cores::curve::speed_up;
use stoker_cores::policy::{Allocation, Kind, Policy};
use stoker_cores::wire::{Hello, Report};
use stoker_model::admission::{Booking, Demand, Pool, Running, Waiting, admit};

use crate::trace::Job;

const STEPS_A_SECOND: f64 = 100.0;
const NOISE: f64 = 0.1;

#[derive(Clone, Copy)]
pub enum Sizing {
    /// Each job has this part of what it asked for.
    Fixed { divisor: u32 },
    /// From one core to what it asked for.
    Elastic(Policy, Allocation),
}

struct Task {
    job: usize,
    key: Key,
    cores: u32,
    left: f64,
}

fn demand(job: &Job, sizing: Sizing) -> Demand {
    let (least, most) = match sizing {
        Sizing::Fixed { divisor } => (job.asked.div_ceil(divisor), job.asked.div_ceil(divisor)),
        Sizing::Elastic(..) => (1, job.asked),
    };
    Demand { cores: least.into(), most_cores: most.into(), takes_turns: least < most, ..Demand::default() }
}

/// Gives whether each waiting job starts.
fn admitted(pool: &Pool, demands: &[Demand], tasks: &[Task], queue: &[usize], now: f64) -> Vec<bool> {
    let running = tasks.iter().map(|task| Running {
        rank: (0, task.job as u64),
        demand: &demands[task.job],
        placement: Vec::new(),
        ends_by: None,
        is_permanent: false,
        sweep: None,
    });
    let waiting = Vec::from_iter(queue.iter().map(|&job| Waiting {
        rank: (0, job as u64),
        demand: &demands[job],
        longest: None,
        is_permanent: false,
        sweep: None,
    }));
    admit(pool, running.collect(), &waiting, now).iter().map(Result::is_ok).collect()
}

pub fn mean_completion(jobs: &[Job], cores: u32, sizing: Sizing) -> f64 {
    let (policy, allocation) = match sizing {
        Sizing::Elastic(policy, allocation) => (policy, allocation),
        Sizing::Fixed { .. } => Default::default(),
    };
    let booking = Booking::new(cores.into(), policy, allocation, true);
    let pool = Pool { cores: cores.into(), booking, ..Pool::default() };
    let demands: Vec<_> = jobs.iter().map(|job| demand(job, sizing)).collect();
    let (mut arbiter, mut random) = (Arbiter::default(), fastrand::Rng::with_seed(1));
    arbiter.settings = Settings { cores, policy, allocation, ..Settings::default() };
    let (mut tasks, mut queue) = (Vec::<Task>::new(), Vec::new());
    let (mut now, mut arrived, mut total, mut has_changed) = (0.0, 0, 0.0, false);
    while arrived < jobs.len() || !tasks.is_empty() || !queue.is_empty() {
        while jobs.get(arrived).is_some_and(|job| job.arrival <= now) {
            queue.push(arrived);
            (arrived, has_changed) = (arrived + 1, true);
        }
        if has_changed {
            let mut starts = admitted(&pool, &demands, &tasks, &queue, now).into_iter();
            for job in queue.extract_if(.., |_| starts.next() == Some(true)) {
                let range = (demands[job].cores as u32, demands[job].most_cores as u32);
                let kind = if demands[job].takes_turns { Kind::Pausable } else { Kind::Steady };
                let key = arbiter.join(Hello { kind, range, started_at: now, ..Hello::default() }, now);
                tasks.push(Task { job, key, cores: range.0, left: jobs[job].work });
            }
        }
        let is_elastic = matches!(sizing, Sizing::Elastic(..));
        for (key, order) in if is_elastic { arbiter.turn(now) } else { Vec::new() } {
            tasks.iter_mut().filter(|task| task.key == key).for_each(|task| task.cores = order.cores);
        }
        now += 1.0;
        for task in &mut tasks {
            let speed = if task.cores == 0 { 0.0 } else { speed_up(jobs[task.job].parallel, task.cores) };
            task.left -= speed;
            if is_elastic {
                let steps = (STEPS_A_SECOND * speed * (1.0 + NOISE * (2.0 * random.f64() - 1.0))) as u64;
                let (busy, cores) = (Some(task.cores.into()), task.cores);
                arbiter.hear(task.key, Report { busy, steps, step_seconds: 1.0, cores, ..Report::default() }, now);
            }
        }
        has_changed = false;
        for task in tasks.extract_if(.., |task| task.left <= 0.0) {
            arbiter.leave(task.key);
            (total, has_changed) = (total + now - jobs[task.job].arrival, true);
        }
    }
    total / jobs.len() as f64
}
