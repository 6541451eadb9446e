//! Times a whole turn of the arbiter: claims, the policy, placement and orders.

use std::time::Instant;

use stoker_cores::arbiter::{Arbiter, Settings};
use stoker_cores::policy::Kind;
use stoker_cores::topology::uniform;
use stoker_cores::wire::Hello;

const JOBS: usize = 1000;
const TURNS: u32 = 200;

pub fn time() {
    println!("\nA decision for {JOBS} jobs, in ms, while 20 come and go each time\n");
    println!("| Cores | Median of {TURNS} | Slowest |\n|---|---|---|");
    for cores in [256, 1024] {
        let (mut random, mut arbiter) = (fastrand::Rng::with_seed(1), Arbiter::default());
        arbiter.settings = Settings { cores, cpus: uniform(4, cores / 8, 2), ..Settings::default() };
        let (mut keys, mut times) = (Vec::new(), Vec::new());
        for now in (0..TURNS).map(f64::from) {
            while keys.len() < JOBS {
                let (range, priority) = ((1, random.u32(2..=64)), random.i64(0..3));
                let hello = Hello { kind: Kind::Pausable, range, priority, started_at: now, ..Hello::default() };
                keys.push(arbiter.join(hello, now));
            }
            keys.iter().for_each(|&key| _ = arbiter.hear(key, Default::default(), now));
            let start = Instant::now();
            std::hint::black_box(arbiter.turn(now));
            times.push(start.elapsed().as_secs_f64() * 1e3);
            (0..20).for_each(|_| arbiter.leave(keys.swap_remove(random.usize(..keys.len()))));
        }
        times.sort_by(f64::total_cmp);
        println!("| {cores} | {:.2} | {:.2} |", times[times.len() / 2], times[times.len() - 1]);
    }
}
