//! The policy's invariants, over random snapshots.

use fastrand::Rng;
use stoker_cores::policy::{Allocation, Claim, Grant, Kind, Policy, Snapshot, decide};

const POLICIES: [Policy; 4] = [Policy::Learn, Policy::Fcfs, Policy::Priority, Policy::RoundRobin];
const ALLOCATIONS: [Allocation; 3] = [Allocation::Strict, Allocation::Proportional, Allocation::AlwaysAttend];

fn random_claim(random: &mut Rng, machine: u32) -> Claim {
    let kind = [Kind::Guest, Kind::Steady, Kind::Terminal, Kind::Pausable, Kind::Pausable][random.usize(..5)];
    let least = if kind == Kind::Guest { 0 } else { random.u32(1..=machine.div_ceil(4)) };
    let most = if kind == Kind::Guest { machine } else { least + random.u32(..=machine) };
    let is_paused = kind == Kind::Guest || (kind == Kind::Pausable && random.bool());
    let cores = if is_paused { 0 } else { random.u32(least..=most) };
    Claim {
        kind,
        least,
        most,
        cores,
        priority: random.i64(0..2),
        served: random.f64() * 100.0,
        phase: random.f64() * 4.0,
        is_owed: kind == Kind::Pausable && random.u8(..20) == 0,
        uses: (random.u8(..4) == 0).then(|| random.u32(..=most)),
        held: (cores > least && random.u8(..10) == 0).then_some(cores),
        parallel: random.f64(),
        trial: (random.u8(..4) == 0).then(|| random.u32(least..=most)),
    }
}

fn for_snapshots(check: impl Fn(&mut Snapshot)) {
    for seed in 0..5000 {
        let random = &mut Rng::with_seed(seed);
        let (cores, policy) = (random.u32(1..=32), POLICIES[random.usize(..4)]);
        let claims = (0..random.usize(..9)).map(|_| random_claim(random, cores)).collect();
        check(&mut Snapshot { cores, policy, allocation: ALLOCATIONS[random.usize(..3)], claims });
    }
}

fn sizes(snapshot: &Snapshot) -> Vec<u32> {
    decide(snapshot).iter().map(|grant| grant.cores).collect()
}

#[test]
fn grants_are_within_their_ranges_and_only_pausable_jobs_are_paused() {
    for_snapshots(|snapshot| {
        for (claim, grant) in snapshot.claims.iter().zip(decide(snapshot)) {
            let is_within = (claim.least..=claim.most).contains(&grant.cores);
            let is_sound = match claim.kind {
                Kind::Guest => grant.cores == 0,
                Kind::Steady => is_within,
                Kind::Terminal => is_within || grant.cores == 1,
                Kind::Pausable => is_within || (grant.cores == 0 && !claim.is_owed),
            };
            assert!(is_sound, "{grant:?} for {claim:?}");
        }
    });
}

#[test]
fn no_core_is_set_aside_twice_unless_jobs_that_must_run_need_it() {
    for_snapshots(|snapshot| {
        let grants = decide(snapshot);
        let must_run = |claim: &Claim| claim.kind != Kind::Pausable || claim.is_owed;
        if grants.iter().map(|grant| grant.own).sum::<u32>() > snapshot.cores {
            for (claim, grant) in snapshot.claims.iter().zip(&grants) {
                let is_strict = snapshot.policy != Policy::Learn && snapshot.allocation == Allocation::Strict;
                let floor = if is_strict && claim.is_owed { claim.most } else { claim.least };
                let allowed = if must_run(claim) { floor.max(claim.held.unwrap_or(0)) } else { 0 };
                assert!(grant.own <= allowed, "{grants:#?} for {snapshot:#?}");
            }
        }
    });
}

#[test]
fn no_core_stays_free_while_a_job_could_use_it() {
    for_snapshots(|snapshot| {
        snapshot.claims.iter_mut().for_each(|claim| claim.held = None);
        snapshot.claims.retain(|claim| claim.kind != Kind::Terminal);
        let grants = decide(snapshot);
        let free = snapshot.cores.saturating_sub(grants.iter().map(|grant| grant.own).sum());
        let could_grow = |(claim, grant): (&Claim, &Grant)| grant.cores > 0 && grant.cores < claim.most;
        assert!(free == 0 || !snapshot.claims.iter().zip(&grants).any(could_grow), "{grants:#?} for {snapshot:#?}");
    });
}

#[test]
fn a_job_that_does_not_answer_keeps_its_cores_or_is_paused() {
    for_snapshots(|snapshot| {
        snapshot.claims.iter_mut().for_each(|claim| claim.uses = None);
        for (claim, grant) in snapshot.claims.iter().zip(decide(snapshot)) {
            assert!(grant.cores == 0 || grant.own >= claim.held.unwrap_or(0), "{grant:?} for {snapshot:#?}");
        }
    });
}

#[test]
fn a_decision_that_is_carried_out_is_made_again_despite_noise() {
    for_snapshots(|snapshot| {
        if snapshot.policy == Policy::RoundRobin {
            return;
        }
        snapshot.claims.iter_mut().for_each(|claim| claim.held = None);
        let (first, mut random) = (sizes(snapshot), Rng::with_seed(0));
        for (claim, &cores) in snapshot.claims.iter_mut().zip(&first) {
            claim.cores = cores;
        }
        assert_eq!(sizes(snapshot), first, "{snapshot:#?}");
        snapshot.claims.iter_mut().for_each(|claim| claim.phase += random.f64());
        assert_eq!(sizes(snapshot), first);
    });
}

#[test]
fn a_higher_priority_never_pauses_a_job() {
    for_snapshots(|snapshot| {
        snapshot.claims.iter_mut().for_each(|claim| claim.held = None);
        let before = sizes(snapshot);
        let Some(claim) = snapshot.claims.first_mut() else { return };
        claim.priority += 1;
        assert!(before[0] == 0 || sizes(snapshot)[0] > 0, "{snapshot:#?}");
    });
}

fn job(least: u32, most: u32) -> Claim {
    Claim { kind: Kind::Pausable, least, most, parallel: 0.95, ..Claim::default() }
}

fn learnt(cores: u32, claims: &[Claim]) -> Vec<u32> {
    sizes(&Snapshot { cores, claims: claims.into(), ..Snapshot::default() })
}

#[test]
fn the_default_favours_jobs_that_scale_are_new_or_are_urgent() {
    assert_eq!(learnt(8, &[Claim { parallel: 0.05, ..job(1, 8) }, job(1, 8)]), [1, 7]);
    assert_eq!(learnt(8, &[Claim { uses: Some(2), ..job(1, 8) }, job(1, 8)]), [2, 6]);
    assert_eq!(learnt(8, &[job(1, 8), Claim { priority: 1, ..job(1, 8) }]), [1, 7]);
    assert_eq!(learnt(2, &[Claim { served: 60.0, cores: 2, ..job(1, 2) }, job(1, 2), job(1, 2)]), [0, 1, 1]);
    let terminal = Claim { kind: Kind::Terminal, ..job(2, 4) };
    assert_eq!(learnt(4, &[terminal.clone(), terminal.clone(), terminal, job(2, 4)]), [1, 1, 1, 0]);
}

#[test]
fn the_thesis_policies() {
    let claims = vec![job(1, 6), job(1, 6), Claim { priority: 1, ..job(1, 4) }];
    let under = |policy, allocation| sizes(&Snapshot { cores: 8, policy, allocation, claims: claims.clone() });
    assert_eq!(under(Policy::Fcfs, Allocation::Strict), [6, 0, 0]);
    assert_eq!(under(Policy::Fcfs, Allocation::Proportional), [3, 3, 2]);
    assert_eq!(under(Policy::Fcfs, Allocation::AlwaysAttend), [6, 1, 1]);
    assert_eq!(under(Policy::Priority, Allocation::Strict), [0, 0, 4]);
    let turns = |phase| {
        let claims = vec![Claim { cores: 2, phase, ..job(1, 2) }, Claim { phase, ..job(1, 2) }];
        sizes(&Snapshot { cores: 2, policy: Policy::RoundRobin, allocation: Allocation::Strict, claims })
    };
    assert_eq!([turns(1.0), turns(2.5)], [[2, 0], [0, 2]]);
}
