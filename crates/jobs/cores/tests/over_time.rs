//! The arbiter and the split, with jobs that report as real ones do.

use stoker_cores::arbiter::{Arbiter, Key, LONGEST_PAUSE, ResizeError, Settings};
use stoker_cores::curve::speed_up;
use stoker_cores::policy::{Kind, Policy};
use stoker_cores::split::Split;
use stoker_cores::topology::uniform;
use stoker_cores::wire::{Hello, Order, Report};

const TICK: f64 = 0.2;

struct Job {
    key: Key,
    parallel: f64,
    /// The most cores that it can keep busy.
    appetite: f64,
    order: Order,
    changes: u32,
    pause: f64,
    longest_pause: f64,
}

struct Machine {
    arbiter: Arbiter,
    jobs: Vec<Job>,
    now: f64,
    random: fastrand::Rng,
}

impl Machine {
    fn new(cores: u32, policy: Policy, seed: u64) -> Self {
        let mut arbiter = Arbiter::default();
        arbiter.settings = Settings { cores, cpus: uniform(1, cores, 1), policy, ..Settings::default() };
        Self { arbiter, jobs: Vec::new(), now: 0.0, random: fastrand::Rng::with_seed(seed) }
    }

    fn add(&mut self, kind: Kind, range: (u32, u32), priority: i64, parallel: f64) {
        let (job, started_at) = (self.jobs.len().to_string(), self.now);
        let key = self.arbiter.join(Hello { job, kind, range, priority, started_at, ..Hello::default() }, self.now);
        let order = Order::default();
        self.jobs.push(Job { key, parallel, appetite: f64::MAX, order, changes: 0, pause: 0.0, longest_pause: 0.0 });
    }

    /// Gives the sizes at the end.
    fn run(&mut self, seconds: f64) -> Vec<u32> {
        for _ in 0..(seconds / TICK) as u32 {
            for (key, order) in self.arbiter.turn(self.now) {
                let job = self.jobs.iter_mut().find(|job| job.key == key).unwrap();
                job.changes += u32::from(job.order.cores != order.cores);
                job.order = order;
            }
            self.now += TICK;
            for job in &mut self.jobs {
                let cores = job.order.cores;
                job.pause = if cores == 0 { job.pause + TICK } else { 0.0 };
                job.longest_pause = job.longest_pause.max(job.pause);
                let busy = job.appetite.min(cores.into());
                let speed = if busy < 1.0 { 0.0 } else { speed_up(job.parallel, busy as u32) };
                let steps = (100.0 * speed * (0.85 + 0.3 * self.random.f64())) as u64;
                let report = Report { busy: Some(busy), steps, step_seconds: TICK, cores, ..Report::default() };
                self.arbiter.hear(job.key, report, self.now);
            }
        }
        self.jobs.iter().map(|job| job.order.cores).collect()
    }
}

#[test]
fn cores_go_to_the_job_that_gains_though_both_keep_them_busy() {
    for seed in 0..20 {
        let mut machine = Machine::new(16, Policy::Learn, seed);
        machine.add(Kind::Pausable, (1, 16), 0, 0.1);
        machine.add(Kind::Pausable, (1, 16), 0, 0.98);
        let sizes = machine.run(20.0);
        assert!(sizes[1] >= 12 && sizes[0] + sizes[1] == 16, "{sizes:?} with seed {seed}");
    }
}

#[test]
fn noisy_steady_jobs_settle() {
    for seed in 0..20 {
        let mut machine = Machine::new(32, Policy::Learn, seed);
        for _ in 0..5 {
            let parallel = machine.random.f64();
            machine.add(Kind::Steady, (1, 32), 0, parallel);
        }
        machine.run(60.0);
        machine.jobs.iter_mut().for_each(|job| job.changes = 0);
        machine.run(400.0);
        let changes: Vec<_> = machine.jobs.iter().map(|job| job.changes).collect();
        assert!(changes.iter().all(|&count| count <= 2), "{changes:?} with seed {seed}");
    }
}

#[test]
fn idle_cores_are_lent_and_come_back() {
    let mut machine = Machine::new(8, Policy::Learn, 0);
    machine.add(Kind::Steady, (4, 4), 0, 1.0);
    machine.add(Kind::Pausable, (1, 8), 0, 1.0);
    assert_eq!(machine.run(10.0), [4, 4]);
    machine.jobs[0].appetite = 1.0;
    assert_eq!(machine.run(5.0), [4, 7]);
    machine.jobs[0].appetite = 4.0;
    assert_eq!(machine.run(1.0), [4, 4]);
}

#[test]
fn no_policy_pauses_a_job_for_long() {
    for (seed, policy) in (0..).zip([Policy::Learn, Policy::Fcfs, Policy::Priority, Policy::RoundRobin]) {
        let mut machine = Machine::new(2, policy, seed);
        machine.add(Kind::Pausable, (1, 2), -1, 0.9);
        for _ in 0..12 {
            let kind = if machine.random.u8(..4) == 0 { Kind::Terminal } else { Kind::Pausable };
            machine.add(kind, (1, 2), 5, 0.9);
            machine.run(20.0);
        }
        let longest = machine.jobs.iter().map(|job| job.longest_pause).fold(0.0, f64::max);
        assert!(longest > 1.0 && longest <= LONGEST_PAUSE + 3.0 * TICK, "{longest} under {policy:?}");
    }
}

#[test]
fn a_job_grows_only_when_another_has_let_go() {
    let mut machine = Machine::new(4, Policy::Fcfs, 0);
    machine.add(Kind::Steady, (1, 4), 0, 0.9);
    assert_eq!(machine.run(0.5), [4]);
    machine.add(Kind::Steady, (1, 4), 0, 0.9);
    assert_eq!([machine.run(0.3), machine.run(0.3)], [[2, 1], [2, 2]]);
    assert!(machine.jobs[0].order.cpus.iter().all(|cpu| !machine.jobs[1].order.cpus.contains(cpu)));
}

#[test]
fn resizing_by_hand() {
    let mut machine = Machine::new(8, Policy::Learn, 0);
    machine.add(Kind::Steady, (3, 3), 0, 0.9);
    machine.add(Kind::Pausable, (2, 6), 0, 0.9);
    assert_eq!(machine.arbiter.resize("0", Some((1, 1))), Err(ResizeError::NotElastic));
    assert_eq!(machine.arbiter.resize("1", Some((7, 7))), Err(ResizeError::AboveMost(6)));
    assert_eq!(machine.arbiter.resize("1", Some((6, 6))), Err(ResizeError::NoRoom(5)));
    assert_eq!(machine.arbiter.resize("2", None), Err(ResizeError::NotRunning));
    machine.arbiter.resize("1", Some((1, 1))).unwrap();
    assert_eq!(machine.run(1.0), [3, 1]);
    machine.arbiter.resize("1", None).unwrap();
    assert_eq!(machine.run(1.0), [3, 5]);
}

/// The cores that compute most often, of 16, when a step's two parts take these core-seconds.
fn usual_split(split: &mut Split, input: f64, compute: f64) -> u32 {
    let mut seen = [0; 17];
    for _ in 0..1000 {
        let threads = split.compute(16);
        // The input gets some time even when compute has every core.
        let (loading, computing) = (input / f64::from(16 - threads).max(0.5), compute / f64::from(threads));
        split.observe(100, 100.0 * loading.max(computing), 100.0 * (loading - computing).max(0.0));
        seen[threads as usize] += 1;
    }
    (0..17).max_by_key(|&threads| seen[threads as usize]).unwrap()
}

#[test]
fn cores_move_to_whichever_of_input_and_compute_is_waited_for() {
    let mut split = Split::default();
    assert_eq!(usual_split(&mut split, 0.0, 1.0), 16);
    assert!((3..=5).contains(&usual_split(&mut split, 3.0, 1.0)));
    assert!((11..=13).contains(&usual_split(&mut split, 1.0, 3.0)));
}
