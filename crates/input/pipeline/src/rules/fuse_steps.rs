use super::{Facts, each_stage};
use crate::plan::Plan;

/// Neighbouring native steps become one recipe, and neighbouring Python steps share one trip to a worker.
pub fn fuse_steps(plan: Plan, facts: &Facts) -> Plan {
    each_stage(plan, "fuse", |stage, _, _| {
        stage.fused = facts.options.uses("fuse");
        let kind = |id: usize| (facts.steps[id].is_python(), facts.steps[id].deferred);
        let runs =
            stage.steps.chunk_by(|&one, &next| kind(one) == kind(next)).filter(|run| run.len() > 1 && stage.fused);
        let note = |run: &[usize]| match kind(run[0]) {
            (true, _) => Some(format!("{} pass objects straight on when they run in one place", facts.names(run))),
            (_, true) => {
                Some(format!("{} are one recipe, which computes only what the result needs", facts.names(run)))
            }
            _ => None,
        };
        runs.filter_map(note).collect()
    })
}
