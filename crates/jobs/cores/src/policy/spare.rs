//! Hands out the cores that are left when the minimums are met.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Allocation, Claim, Grant, Reason, Snapshot};
use crate::curve::speed_up;

/// A core that adds less than this part of one core's work goes to a job only if nobody else wants it.
const LEAST_GAIN: f64 = 0.1;
/// A core moves only to a job that would gain this many times as much from it.
const STICKINESS: f64 = 1.3;

/// The highest takes the next core. It falls as a job grows.
type Bid = (i64, u64);

fn gain(claim: &Claim, core: u32) -> f64 {
    let bonus = if core <= claim.cores { STICKINESS } else { 1.0 };
    bonus * (speed_up(claim.parallel, core) - speed_up(claim.parallel, core - 1))
}

/// What a job offers for its `core`th.
fn bid(snapshot: &Snapshot, claim: &Claim, core: u32) -> Bid {
    // The bits of numbers that aren't negative sort as the numbers do.
    let bits = |value: f64| value.max(0.0).to_bits();
    match snapshot.allocation {
        _ if snapshot.learns() => (claim.priority, bits((gain(claim, core) + 1e-9) / (claim.served + 10.0).powf(0.25))),
        // Sainte-Laguë's method.
        Allocation::Proportional => (0, bits(f64::from(claim.most) / (f64::from(core) - 0.5))),
        Allocation::Strict | Allocation::AlwaysAttend => (0, 0),
    }
}

/// Gives cores one by one to the highest bidder that `wants` another. Ties go to the first of `jobs`.
fn auction(snapshot: &Snapshot, jobs: &[usize], grants: &mut [Grant], left: &mut u32, wants: fn(&Claim, u32) -> bool) {
    let offer = |rank: usize, grant: &Grant| {
        let (claim, core) = (&snapshot.claims[jobs[rank]], grant.cores + 1);
        let is_open = core <= claim.most && grant.own == grant.cores && wants(claim, core);
        is_open.then(|| (bid(snapshot, claim, core), Reverse(rank)))
    };
    let mut bids: BinaryHeap<_> = (0..jobs.len()).filter_map(|rank| offer(rank, &grants[jobs[rank]])).collect();
    while *left > 0
        && let Some((_, Reverse(rank))) = bids.pop()
    {
        let grant = &mut grants[jobs[rank]];
        (grant.cores, grant.own, *left) = (grant.cores + 1, grant.own + 1, *left - 1);
        bids.extend(offer(rank, grant));
    }
}

fn is_useful_in_trial(claim: &Claim, core: u32) -> bool {
    claim.trial.is_none_or(|trial| core <= trial) && is_useful(claim, core)
}

fn is_useful(claim: &Claim, core: u32) -> bool {
    claim.uses.is_none_or(|uses| core <= uses) && gain(claim, core) >= LEAST_GAIN
}

/// `jobs` are the places of those that may grow, in the policy's order.
pub fn hand_out(snapshot: &Snapshot, jobs: &[usize], grants: &mut [Grant], mut left: u32) {
    let mut has_returned = false;
    if snapshot.learns() {
        auction(snapshot, jobs, grants, &mut left, is_useful_in_trial);
        auction(snapshot, jobs, grants, &mut left, is_useful);
        // What nobody has borrowed goes back to its lenders.
        for grant in grants.iter_mut().filter(|grant| grant.own < grant.cores) {
            let returned = (grant.cores - grant.own).min(left);
            (grant.own, left) = (grant.own + returned, left - returned);
            has_returned |= returned > 0;
        }
    }
    auction(snapshot, jobs, grants, &mut left, |_, _| true);
    let had_spare = jobs.iter().any(|&job| grants[job].cores > snapshot.claims[job].least);
    for &job in jobs {
        let (claim, grant) = (&snapshot.claims[job], &mut grants[job]);
        grant.reason = match grant.cores {
            _ if grant.reason == Reason::Turn => Reason::Turn,
            cores if grant.own < cores => Reason::Idle,
            cores if cores >= claim.most.min(snapshot.cores) => Reason::Most,
            cores if snapshot.learns() && claim.uses.is_some_and(|uses| uses < cores) => Reason::Idle,
            _ if !had_spare && !has_returned => Reason::Minimum,
            cores if snapshot.learns() && claim.uses == Some(cores) => Reason::Idle,
            _ if !snapshot.learns() => Reason::Allocated(snapshot.allocation),
            cores if claim.trial == Some(cores) => Reason::Trial,
            cores if cores > claim.cores && claim.cores > 0 => Reason::Gains,
            _ => Reason::OthersGain,
        };
    }
}
