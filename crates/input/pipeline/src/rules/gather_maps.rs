use super::Facts;
use crate::plan::{Node, Plan};

/// Maps move past the nodes that only arrange samples, and neighbouring maps become one stage.
pub fn gather_maps(mut plan: Plan, _: &Facts) -> Plan {
    plan.each_chain(&mut |chain| {
        let (mut nodes, mut steps) = (Vec::new(), Vec::new());
        let close = |steps: &mut Vec<usize>| (!steps.is_empty()).then(|| Node::Map(std::mem::take(steps).into()));
        for node in std::mem::take(&mut chain.nodes) {
            match node {
                Node::Map(stage) => steps.extend(stage.steps),
                node if node.only_arranges() => nodes.push(node),
                node => nodes.extend(close(&mut steps).into_iter().chain([node])),
            }
        }
        nodes.extend(close(&mut steps));
        chain.nodes = nodes;
    });
    plan
}
