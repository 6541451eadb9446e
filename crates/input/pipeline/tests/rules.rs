//! The rules as pure functions, on made-up measures.

use std::sync::Arc;

use serde_json::json;
use stoker_pipeline::options::{Options, Remainder, Tier};
use stoker_pipeline::plan::{Plan, Stage};
use stoker_pipeline::rules::scale::{Load, prefetch_depth, scale_workers};
use stoker_pipeline::rules::{self, Facts, Measure};
use stoker_pipeline::shares::Shares;
use stoker_pipeline::step::{Place, Step};
use stoker_pipeline::{Kind, Source};

/// A thousand samples, through Python steps that each take these seconds and give these bytes.
fn optimized(steps: &[Step], figures: &[(f64, f64)], room: (u64, u64), ray_workers: usize) -> Stage {
    let inputs = [1000.0].into_iter().chain(figures.iter().map(|figure| figure.1));
    let measure =
        |(bytes_in, &(seconds, bytes_out))| Measure { seconds, bytes_in, bytes_out, bytes_kept: Some(bytes_out) };
    let measures: Vec<_> = inputs.zip(figures).map(measure).map(Some).collect();
    let facts = Facts {
        steps,
        sources: &[Arc::new(Source::new("numbers".into(), Kind::Sequence(1000)))],
        options: &Options { world_size: 1, workers: 2, ray_workers, ..Options::default() },
        ratios: &measures.iter().map(|it| it.map(|it| it.bytes_out / it.bytes_in)).collect::<Vec<_>>(),
        order: None,
        measures: &measures,
        room,
    };
    let nodes: Vec<_> = (0..steps.len()).map(|id| json!({"map": [id]})).collect();
    let plan: Plan = serde_json::from_value(json!({"head": {"source": {"id": 0}}, "nodes": nodes})).unwrap();
    rules::apply(&rules::TUNING, rules::apply(&rules::SHAPING, plan, &facts), &facts).stages().next().unwrap().clone()
}

#[test]
fn the_cache_goes_where_it_saves_the_most() {
    let pure = Step { pure: true, ..Step::default() };
    let (steps, figures) =
        ([pure.clone(), pure.clone(), Step::default(), pure], [(5e-3, 1e3), (1e-3, 1e6), (1.0, 1.0), (1.0, 1.0)]);
    let choice = |room| optimized(&steps, &figures, room, 0).cache.map(|cache| (cache.after, cache.tier));
    assert_eq!(choice((1 << 30, 1 << 30)), Some((2, Tier::Memory)));
    assert_eq!(choice((1 << 26, 1 << 30)), Some((1, Tier::Memory)));
    assert_eq!(choice((0, 1 << 30)), None);
}

#[test]
fn placement_counts_the_cost_of_moving() {
    let place =
        |pure, figure| optimized(&[Step { pure, portable: true, ..Step::default() }], &[figure], (0, 0), 8).places[0];
    assert_eq!(place(false, (10e-3, 1e3)), Place::Ray);
    assert_eq!(place(false, (10e-3, 1e7)), Place::Process);
    assert_eq!(place(false, (1e-6, 1e7)), Place::Process);
    assert_eq!(place(true, (1e-6, 1e7)), Place::Threads);
}

#[test]
fn reordering_honours_every_dependency_and_fixed_step() {
    let mut moved = 0;
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let step = |id| Step {
            movable: rng.u8(..5) > 0,
            depends_on: (0..id).filter(|_| rng.u8(..5) == 0).collect(),
            ..Step::default()
        };
        let steps: Vec<Step> = (0..7).map(step).collect();
        let order = optimized(&steps, &[(); 7].map(|()| (rng.f64(), 1.0 + 1e4 * rng.f64())), (0, 0), 0).steps;
        let at = |id: usize| order.iter().position(|&other| other == id).unwrap();
        for (id, step) in steps.iter().enumerate() {
            assert!(step.depends_on.iter().all(|&earlier| at(earlier) < at(id)), "seed {seed}");
            assert!(step.movable || (0..7).all(|other| (other < id) == (at(other) < at(id))), "seed {seed}");
        }
        moved += usize::from(!order.is_sorted());
    }
    assert!(moved > 300);
}

#[test]
fn scaling_settles() {
    for demand in [0.1, 0.9, 1.0, 2.5, 7.0, 40.0] {
        let next = |&allowed: &usize| {
            let busy = f64::min(demand, allowed as f64);
            Some(scale_workers(Load { waiting: 1.0 - busy / demand, busy, allowed, most: 16 }))
        };
        for start in [1, 16] {
            let counts: Vec<_> = std::iter::successors(Some(start), next).skip(8).take(4).collect();
            assert!(counts.iter().all(|&count| count == counts[0]), "{demand}: {counts:?}");
            assert!((demand.min(16.0)..=2.0 * demand + 1.0).contains(&(counts[0] as f64)), "{demand}: {counts:?}");
        }
    }
    assert_eq!([1, 30, 1000].map(|bytes| prefetch_depth(100, Some(bytes), 2)), [6, 3, 1]);
}

#[test]
fn every_sample_is_dealt_once_and_ranks_end_together() {
    for (ranks, batch, total) in (1..7).flat_map(|a| (1..7).flat_map(move |b| (0..100).map(move |c| (a, b, c)))) {
        for remainder in [Remainder::Spread, Remainder::Drop, Remainder::Pad, Remainder::Uneven] {
            let shares = Shares { rank: 0, ranks, batch, remainder, rotates: false };
            let hands: Vec<_> = (0..ranks).map(|rank| shares.hand(total, rank)).collect();
            let dropped = if remainder == Remainder::Drop { total % (ranks * batch) } else { 0 };
            assert_eq!(hands.iter().map(|hand| hand.own).sum::<u64>(), total - dropped);
            assert!(remainder == Remainder::Uneven || hands.iter().all(|hand| hand.batches() == hands[0].batches()));
            let is_avoidable = total >= ranks * hands[0].batches();
            assert!(
                remainder != Remainder::Spread || !is_avoidable || hands.iter().all(|it| it.samples() == it.own),
                "{shares:?} of {total}"
            );
        }
    }
}
