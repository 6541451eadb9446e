use super::{Facts, each_stage};
use crate::plan::Plan;
use crate::step::Step;

/// Every legal order of this many steps is weighed. A longer run is taken in parts.
const LONGEST_RUN: usize = 14;
/// Nanoseconds a byte. Timing would give a better figure, but not the same one twice.
const PYTHON_COST: f64 = 5.0;

/// Neighbouring steps that are marked movable take the order with the least work, by their sizes and fixed costs.
pub fn reorder_steps(plan: Plan, facts: &Facts) -> Plan {
    each_stage(plan, "reorder", |stage, _, _| {
        let runs = stage.steps.chunk_by_mut(|&one, &next| facts.steps[one].movable && facts.steps[next].movable);
        runs.flat_map(|run| run.chunks_mut(LONGEST_RUN))
            .filter(|run| facts.steps[run[0]].movable)
            .map(|run| reorder(run, facts))
            .collect()
    })
}

/// Whether any two steps could change places, so that their sizes are worth finding.
pub fn may_reorder(steps: &[Step]) -> bool {
    steps.windows(2).any(|pair| pair[0].movable && pair[1].movable)
}

fn reorder(run: &mut [usize], facts: &Facts) -> String {
    let written = facts.names(run);
    if let Some(order) = facts.order {
        run.sort_by_key(|id| order.iter().position(|other| other == id));
        return format!("{}: the order of the state that was loaded", facts.names(run));
    }
    if run.len() == 1 {
        return format!("{written} stays, since a step changes places only with a movable neighbour");
    }
    let Some(ratios) = run.iter().map(|&id| facts.ratios.get(id).copied().flatten()).collect::<Option<Vec<_>>>() else {
        return format!("{written} stay as written, since the rule is off or their sizes could not be found");
    };
    let steps: Vec<&Step> = run.iter().map(|&id| &facts.steps[id]).collect();
    let costs: Vec<f64> =
        steps.iter().map(|step| step.operator.as_ref().map_or(PYTHON_COST, |it| it.traits.cost)).collect();
    let needs = |later: usize| {
        (0..later).filter(|&earlier| must_precede(run[earlier], steps[earlier], steps[later])).map(|it| 1 << it).sum()
    };
    let (cost, order) = cheapest(&costs, &ratios, &(0..run.len()).map(needs).collect::<Vec<_>>());
    let before = costs.iter().zip(&ratios).rev().fold(0.0, |rest, (cost, ratio)| cost + ratio * rest);
    if cost > 0.99 * before {
        return format!("{written} stay as written, since no legal order is cheaper");
    }
    let order: Vec<usize> = order.iter().map(|&index| run[index]).collect();
    run.copy_from_slice(&order);
    let share = 100.0 * cost / before;
    format!(
        "{} in place of {written}: {share:.0}% of the cost, by shrinking samples sooner. This changes the data",
        facts.names(run)
    )
}

fn must_precede(id: usize, earlier: &Step, later: &Step) -> bool {
    let operators =
        earlier.operator.as_ref().zip(later.operator.as_ref()).map(|(one, other)| (one.traits, other.traits));
    let is_fixed = |step: &Step| step.operator.as_ref().is_some_and(|operator| operator.traits.family.is_none());
    let clash = operators.is_some_and(|(one, other)| one.family != other.family || (one.resizes && other.resizes));
    later.depends_on.contains(&id) || is_fixed(earlier) || is_fixed(later) || clash
}

/// The size after a set of steps is the same in any order, so the best order of each set builds on those of its parts.
fn cheapest(costs: &[f64], ratios: &[f64], needs: &[usize]) -> (f64, Vec<usize>) {
    let mut best = vec![(f64::INFINITY, Vec::new()); 1 << costs.len()];
    best[0].0 = 0.0;
    for done in 0..best.len() {
        let size: f64 = (0..costs.len()).filter(|step| done >> step & 1 == 1).map(|step| ratios[step]).product();
        for step in (0..costs.len()).filter(|&step| done >> step & 1 == 0 && needs[step] & !done == 0) {
            // Sets are met in an order that lets the written one win a tie.
            let cost = best[done].0 + costs[step] * size;
            if cost < best[done | 1 << step].0 * (1.0 - 1e-9) {
                best[done | 1 << step] = (cost, [&best[done].1[..], &[step]].concat());
            }
        }
    }
    best.pop().expect("the set of all steps")
}
