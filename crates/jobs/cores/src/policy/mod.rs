//! The policy: a pure function from a snapshot to grants.
//!
//! Jobs that can't be paused get their minimums first. The others get theirs in the policy's order, or are paused.
//! What is left is handed out a core at a time.

mod reason;
mod spare;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::reason::Reason;

/// Seconds that a job runs under round robin before it makes way.
pub const QUANTUM: f64 = 2.0;
/// About the seconds that a job takes to import its framework. A waiting job is taken to need at least that much more.
const START_UP: f64 = 5.0;

/// Who goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Short jobs first, and spare cores to those that are measured to gain from them
    #[default]
    Learn,
    /// First come, first served
    Fcfs,
    /// The highest priority first
    Priority,
    /// Jobs take turns
    RoundRobin,
}

/// How many cores each job gets, under a policy other than `learn`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Allocation {
    /// A job waits for its maximum
    Strict,
    /// In proportion to the jobs' maximums
    #[default]
    Proportional,
    /// A job starts as soon as its minimum is free, and earlier jobs keep what they have
    AlwaysAttend,
}

/// What may be done to a job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It names no cores. It is left alone, and what it uses isn't handed out as spare.
    #[default]
    Guest,
    /// It always has its minimum.
    Steady,
    /// It always runs, on one thread if need be.
    Terminal,
    /// It has its minimum or is paused.
    Pausable,
}

/// A job, as the policy sees it.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Claim {
    pub kind: Kind,
    pub least: u32,
    pub most: u32,
    pub priority: i64,
    /// Its last grant.
    pub cores: u32,
    /// The seconds of cores that it has had.
    pub served: f64,
    /// Seconds since it was last paused or resumed.
    pub phase: f64,
    /// It has been paused for too long, and has to run.
    pub is_owed: bool,
    /// The cores that it keeps busy, if it leaves some idle.
    pub uses: Option<u32>,
    /// The cores that it has not given up when asked.
    pub held: Option<u32>,
    /// The parallel part of its work.
    pub parallel: f64,
    /// A smaller size to measure it at, if others want the cores.
    pub trial: Option<u32>,
}

/// All that a decision depends on.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Snapshot {
    pub cores: u32,
    pub policy: Policy,
    pub allocation: Allocation,
    /// In the order that they started.
    pub claims: Vec<Claim>,
}

/// What a job gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grant {
    /// 0 pauses it.
    pub cores: u32,
    /// How many are set aside for it: fewer if it lends some, and more if it doesn't answer.
    pub own: u32,
    /// Why.
    pub reason: Reason,
}

/// A grant for each claim.
pub fn decide(snapshot: &Snapshot) -> Vec<Grant> {
    let claims = &snapshot.claims;
    let ideal = share(snapshot, &vec![None; claims.len()]);
    let (mut grants, mut held) = (ideal.clone(), vec![None; claims.len()]);
    // Making room for one job that doesn't answer may take cores from another that doesn't.
    loop {
        let before = held.clone();
        for ((held, claim), grant) in held.iter_mut().zip(claims).zip(&grants) {
            *held = held.or(claim.held.filter(|&cores| cores > grant.cores));
        }
        if held == before {
            break;
        }
        grants = share(snapshot, &held);
    }
    for (job, grant) in grants.iter_mut().enumerate().filter(|(job, grant)| held[*job].is_some() && grant.cores > 0) {
        // It goes on being asked, while the others keep clear of it.
        let cores = if ideal[job].cores > 0 { ideal[job].cores.min(grant.cores) } else { claims[job].least };
        *grant = Grant { cores, own: grant.own, reason: Reason::NoAnswer };
    }
    grants
}

impl Snapshot {
    fn learns(&self) -> bool {
        self.policy == Policy::Learn
    }

    /// How many of `cores` it would keep busy.
    fn in_use(&self, claim: &Claim, cores: u32) -> u32 {
        claim.uses.filter(|_| self.learns()).map_or(cores, |uses| uses.min(cores))
    }

    /// The least that it runs with.
    fn floor(&self, claim: &Claim) -> u32 {
        let is_strict = !self.learns() && self.allocation == Allocation::Strict;
        match claim.kind {
            Kind::Guest => 0,
            Kind::Pausable if is_strict => claim.most.min(self.cores).max(claim.least),
            _ => claim.least,
        }
    }

    /// The places of the claims, from the first to be served.
    fn order(&self) -> Vec<usize> {
        let rank = |claim: &Claim| match self.policy {
            // The job that has had least is likeliest to end soon. One that runs makes way only when it has had twice
            // as much as one that waits, so turns get longer and longer.
            Policy::Learn if claim.cores > 0 => (claim.priority, claim.served / 2.0),
            Policy::Learn => (claim.priority, claim.served + START_UP),
            Policy::Fcfs => (0, 0.0),
            Policy::Priority => (claim.priority, 0.0),
            Policy::RoundRobin if claim.cores == 0 => (0, -claim.phase),
            Policy::RoundRobin => (i64::from(claim.phase < QUANTUM), claim.phase),
        };
        let ranks: Vec<_> = self.claims.iter().map(|claim| (claim.is_owed, rank(claim))).collect();
        let mut order: Vec<_> = (0..ranks.len()).collect();
        order.sort_by(|&a, &b| {
            let ((a_owed, (a_class, a_cost)), (b_owed, (b_class, b_cost))) = (ranks[a], ranks[b]);
            (b_owed, b_class).cmp(&(a_owed, a_class)).then(a_cost.total_cmp(&b_cost))
        });
        order
    }
}

fn share(snapshot: &Snapshot, held: &[Option<u32>]) -> Vec<Grant> {
    let (claims, order) = (&snapshot.claims, snapshot.order());
    let unpausable = claims.iter().filter(|claim| claim.kind != Kind::Pausable);
    let awake = unpausable.filter(|claim| snapshot.in_use(claim, 1) > 0);
    let is_crowded = awake.map(|claim| snapshot.floor(claim)).sum::<u32>() > snapshot.cores;
    let minimum = |(claim, held): (&Claim, &Option<u32>)| {
        let (cores, reason) = match claim.kind {
            Kind::Terminal if is_crowded => (1, Reason::Crowded),
            _ => (snapshot.floor(claim), Reason::Minimum),
        };
        let cores = held.unwrap_or(cores);
        Grant { cores, own: snapshot.in_use(claim, cores), reason }
    };
    let mut grants: Vec<_> = claims.iter().zip(held).map(minimum).collect();

    let taken = grants.iter().zip(claims).filter(|(_, claim)| claim.kind != Kind::Pausable).map(|(it, _)| it.own);
    let mut left = snapshot.cores.saturating_sub(taken.sum());
    for &job in order.iter().filter(|&&job| claims[job].kind == Kind::Pausable) {
        let grant = &mut grants[job];
        if claims[job].is_owed {
            grant.reason = Reason::Turn;
        } else if grant.own > left {
            let reason = if held[job].is_some() { Reason::PausedUnanswered } else { Reason::Paused(snapshot.policy) };
            *grant = Grant { cores: 0, own: 0, reason };
        }
        left = left.saturating_sub(grant.own);
    }
    for (grant, claim) in grants.iter_mut().zip(claims).filter(|(_, claim)| claim.kind == Kind::Guest) {
        *grant = Grant { cores: 0, own: claim.uses.unwrap_or(claim.most).min(left), reason: Reason::Unreserved };
        left -= grant.own;
    }
    let can_grow = |&job: &usize| grants[job].cores > 0 && held[job].is_none() && grants[job].reason != Reason::Crowded;
    let growers: Vec<_> = order.into_iter().filter(can_grow).collect();
    spare::hand_out(snapshot, &growers, &mut grants, left);
    grants
}
