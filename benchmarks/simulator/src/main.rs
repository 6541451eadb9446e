//! Prints the tables of `docs/elastic-benchmarks.md` that need no real jobs. Takes a trace's path, if there is one.

mod decision;
mod replay;
mod trace;

use std::process::ExitCode;

use stoker_cores::policy::{Allocation, Policy};

use crate::replay::{Sizing, mean_completion};
use crate::trace::Pod;

/// The parallel parts that jobs are given, each in turn.
const CURVES: [(&str, &[f64]); 5] =
    [("0.5", &[0.5]), ("0.9", &[0.9]), ("0.99", &[0.99]), ("1", &[1.0]), ("mixed", &[0.0, 0.5, 0.9, 0.99])];
const POLICIES: [(&str, Policy, Allocation); 4] = [
    ("`learn`", Policy::Learn, Allocation::Proportional),
    ("`fcfs`, proportional", Policy::Fcfs, Allocation::Proportional),
    ("`fcfs`, always-attend", Policy::Fcfs, Allocation::AlwaysAttend),
    ("`round-robin`, proportional", Policy::RoundRobin, Allocation::Proportional),
];

fn simulate(pods: &[Pod]) {
    println!(
        "\nSimulation of {} jobs: mean completion time, over that of jobs at the size they asked for\n",
        pods.len()
    );
    let names = POLICIES.map(|(name, ..)| name).join(" | ");
    println!("| Cores | Parallel part | Best static size | {names} |\n{}|", "|---".repeat(3 + POLICIES.len()));
    for cores in [64, 256] {
        for (name, curves) in CURVES {
            let jobs = trace::jobs(pods, cores, curves);
            let fixed = |divisor| mean_completion(&jobs, cores, Sizing::Fixed { divisor });
            let asked = fixed(1);
            let best = [2, 4, 8, 16, 32].map(fixed).into_iter().fold(asked, f64::min);
            let elastic = POLICIES.map(|(_, policy, how)| mean_completion(&jobs, cores, Sizing::Elastic(policy, how)));
            let ratios: Vec<_> = [best].iter().chain(&elastic).map(|time| format!("{:.3}", time / asked)).collect();
            println!("| {cores} | {name} | {} |", ratios.join(" | "));
        }
    }
}

fn main() -> ExitCode {
    decision::time();
    match std::env::args().nth(1).map(|path| trace::read(&path)) {
        None => println!("\nNo trace was given, so nothing was simulated."),
        Some(Ok(pods)) => simulate(&pods),
        Some(Err(error)) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
