//! Runs random queues to their ends.

use std::collections::HashMap;

use stoker_cores::policy::{Allocation, Policy};
use stoker_model::admission::{Booking, Demand, Pool, Running, Waiting, admit};
use stoker_model::values::Gpus;

struct Job {
    demand: Demand,
    submitted: f64,
    seconds: f64,
    limit: Option<f64>,
}

fn machine() -> Pool {
    let gpus = (0..3).map(|index| (index.to_string(), Gpus::WHOLE)).collect();
    Pool { cores: 8, memory: 16, unreserved: 2, gpus, ..Pool::default() }
}

fn random_job(random: &mut fastrand::Rng, submitted: f64) -> Job {
    let (cores, seconds) = (random.u64(0..=8), f64::from(random.u8(1..10)));
    let gpus = [&[][..], &[], &[250], &[500, 500, 500], &[1000], &[2000, 300], &[3000]][random.usize(..7)];
    let gpus = gpus.iter().copied().map(Gpus).collect();
    let demand =
        Demand { cores, memory: random.u64(0..=16), unreserved: (cores == 0).into(), gpus, ..Demand::default() };
    Job { demand, submitted, seconds, limit: random.bool().then(|| seconds + f64::from(random.u8(..5))) }
}

fn assert_fits(running: &[Running]) {
    let (total, mut shares) = (machine(), HashMap::<_, u32>::new());
    let sum = |part: fn(&Demand) -> u64| running.iter().map(|job| part(job.demand)).sum::<u64>() as i64;
    assert!(sum(|it| it.cores) <= total.cores && sum(|it| it.memory) <= total.memory);
    assert!(sum(|it| it.unreserved) <= total.unreserved);
    for job in running {
        assert_eq!(job.placement.len(), job.demand.gpus.len());
        for (gpus, uuids) in job.demand.gpus.iter().zip(&job.placement) {
            assert_eq!(uuids.len() as u32, gpus.devices());
            uuids.iter().for_each(|uuid| *shares.entry(uuid).or_default() += gpus.share());
        }
    }
    assert!(shares.values().all(|&share| share <= Gpus::WHOLE));
}

/// When each job starts. They come in order of rank.
fn simulate(jobs: &[Job]) -> Vec<f64> {
    let (mut starts, mut placements) = (vec![None::<f64>; jobs.len()], vec![Vec::new(); jobs.len()]);
    for now in (0..10_000).map(f64::from) {
        let running = |starts: &[Option<f64>], placements: &[Vec<Vec<String>>]| {
            let started = jobs.iter().enumerate().filter_map(|(index, job)| Some((index, job, starts[index]?)));
            let unfinished = started.filter(|(_, job, start)| start + job.seconds > now);
            Vec::from_iter(unfinished.map(|(index, job, start)| Running {
                rank: (0, index as u64),
                demand: &job.demand,
                placement: placements[index].clone(),
                ends_by: job.limit.map(|limit| start + limit),
                is_permanent: false,
                sweep: None,
            }))
        };
        let due = jobs.iter().enumerate().filter(|(index, job)| starts[*index].is_none() && job.submitted <= now);
        let waiting = Vec::from_iter(due.map(|(index, job)| Waiting {
            rank: (0, index as u64),
            demand: &job.demand,
            longest: job.limit,
            is_permanent: false,
            sweep: None,
        }));
        for (job, decision) in waiting.iter().zip(admit(&machine(), running(&starts, &placements), &waiting, now)) {
            if let Ok(placement) = decision {
                (starts[job.rank.1 as usize], placements[job.rank.1 as usize]) = (Some(now), placement);
            }
        }
        assert_fits(&running(&starts, &placements));
        if starts.iter().all(Option::is_some) {
            break;
        }
    }
    starts.into_iter().map(|start| start.expect("every job starts")).collect()
}

#[test]
fn nothing_is_overcommitted_and_every_job_starts() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let jobs: Vec<_> = (0..30).map(|index| random_job(&mut random, f64::from(index / 2))).collect();
        assert_eq!(simulate(&jobs)[0], 0.0);
    }
}

#[test]
fn a_stream_of_later_jobs_does_not_starve_a_large_one() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut jobs: Vec<_> = (0..80).map(|index| random_job(&mut random, f64::from(index))).collect();
        jobs[1].demand = Demand { cores: 8, memory: 16, gpus: vec![Gpus(3000)], ..Demand::default() };
        let promised = jobs[0].limit.unwrap_or(f64::INFINITY).min(jobs[0].seconds + 30.0);
        assert!(simulate(&jobs)[1] <= promised.max(1.0), "seed {seed}");
    }
}

#[test]
fn jobs_that_take_turns_are_overbooked_by_a_few_and_only_where_they_can_run() {
    let elastic = Demand { cores: 1, most_cores: 2, takes_turns: true, ..Demand::default() };
    let fixed = Demand { cores: 2, most_cores: 2, ..Demand::default() };
    let started = |policy, allocation, has_memory, demands: &[&Demand]| {
        let pool = Pool { cores: 2, booking: Booking::new(2, policy, allocation, has_memory), ..Pool::default() };
        let waiting = Vec::from_iter((0..).zip(demands).map(|(id, demand)| Waiting {
            rank: (0, id),
            demand,
            longest: None,
            is_permanent: false,
            sweep: None,
        }));
        admit(&pool, Vec::new(), &waiting, 0.0).iter().filter(|decision| decision.is_ok()).count()
    };
    assert_eq!(started(Policy::Learn, Allocation::Proportional, true, &[&elastic; 9]), 6);
    assert_eq!(started(Policy::Learn, Allocation::Proportional, false, &[&elastic; 9]), 2);
    assert_eq!(started(Policy::Learn, Allocation::Proportional, true, &[&fixed, &elastic]), 1);
    assert_eq!(started(Policy::Learn, Allocation::Proportional, true, &[&elastic, &fixed, &elastic]), 1);
    assert_eq!(started(Policy::Fcfs, Allocation::Proportional, true, &[&elastic; 9]), 2);
    assert_eq!(started(Policy::Fcfs, Allocation::Strict, true, &[&elastic; 9]), 1);
}
