use std::ops::Range;

use super::{Facts, Measure, each_stage, format_seconds};
use crate::plan::{Plan, Stage};
use crate::step::{Place, Role, Step};

/// Seconds for each sample that goes to a worker and back, and for each byte.
const PROCESS_COST: (f64, f64) = (10e-6, 0.5e-9);
/// The same over a gigabit network.
const RAY_COST: (f64, f64) = (300e-6, 8e-9);

/// Native steps run on threads, and Python steps in worker processes. Once measured, neighbouring Python steps go to
/// Ray if their work outweighs the move, and pure ones stay on threads if it does not even pay for a worker.
pub fn place_steps(plan: Plan, facts: &Facts) -> Plan {
    each_stage(plan, "place", |stage, _, _| {
        let usual = |step: &Step| match step.wish {
            Some(wish) => wish,
            None if !step.is_python() => Place::Threads,
            None if facts.options.workers == 0 => Place::Caller,
            None => Place::Process,
        };
        stage.places = stage.steps.iter().map(|&id| usual(&facts.steps[id])).collect();
        let is_free =
            |index: usize| facts.steps[stage.steps[index]].wish.is_none() && stage.places[index] == Place::Process;
        let is_cut =
            |index: usize| stage.cache.is_some_and(|cache| [stage.cacheable.start, cache.after].contains(&index));
        let indices: Vec<usize> = (0..stage.steps.len()).collect();
        let runs = indices.chunk_by(|&one, &next| is_free(one) && is_free(next) && !is_cut(next));
        let runs: Vec<_> = runs.filter(|run| is_free(run[0])).map(|run| run[0]..run[0] + run.len()).collect();
        runs.into_iter().map(|run| place(stage, run, facts)).collect()
    })
}

fn place(stage: &mut Stage, run: Range<usize>, facts: &Facts) -> String {
    let (ids, names) = (&stage.steps[run.clone()], facts.names(&stage.steps[run.clone()]));
    let measures: Option<Vec<Measure>> = ids.iter().map(|&id| facts.measures[id]).collect();
    let Some(measures) = measures.filter(|_| facts.options.uses("place")) else {
        return format!("{names} in worker processes, the default for Python");
    };
    let (work, bytes_out) = (measures.iter().map(|it| it.seconds).sum::<f64>(), measures[measures.len() - 1].bytes_out);
    let moving = |cost: (f64, f64), bytes_in: f64| cost.0 + cost.1 * (bytes_in + bytes_out);
    let to_process = moving(PROCESS_COST, measures[0].bytes_in);
    // The native steps before them go along if that sends less, as a JPEG is less than its pixels.
    let may_go = |&index: &usize| {
        let step = &facts.steps[stage.steps[index]];
        step.role == Role::Map
            && !step.is_python()
            && step.wish.is_none()
            && stage.cache.is_none_or(|cache| index >= cache.after)
    };
    let starts = (0..run.start)
        .rev()
        .take_while(may_go)
        .filter_map(|index| Some((index, facts.measures[stage.steps[index]]?.bytes_in)));
    let (start, sent) =
        starts.fold((run.start, measures[0].bytes_in), |best, next| if next.1 < best.1 / 2.0 { next } else { best });
    let to_ray = moving(RAY_COST, sent);
    let has_ray = facts.options.ray_workers > 0 && ids.iter().all(|&id| facts.steps[id].portable);
    let work_text = format!("{} of work a sample", format_seconds(work));
    if has_ray && work > 2.0 * to_ray {
        stage.places[start..run.end].fill(Place::Ray);
        return format!(
            "{} on Ray: {work_text}, and {} to move it",
            facts.names(&stage.steps[start..run.end]),
            format_seconds(to_ray)
        );
    }
    if work < to_process && ids.iter().all(|&id| facts.steps[id].pure) {
        stage.places[run].fill(Place::Threads);
        return format!(
            "{names} on threads: {work_text} is less than the {} to move it to a worker",
            format_seconds(to_process)
        );
    }
    let not_ray = if has_ray { format!(", against {} for Ray", format_seconds(to_ray)) } else { String::new() };
    format!("{names} in worker processes: {work_text}, and {} to move it{not_ray}", format_seconds(to_process))
}
