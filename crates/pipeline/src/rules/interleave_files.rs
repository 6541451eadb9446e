use super::Facts;
use crate::plan::{Head, Node, Plan};
use crate::source::Kind;

/// A shuffle of streamed files sees only a window of them, so it also shuffles the files and reads several at a time.
pub fn interleave_files(mut plan: Plan, facts: &Facts) -> Plan {
    plan.each_chain(&mut |chain| {
        // These depend on the order in which their samples come.
        let is_ordered =
            |node: &&Node| matches!(node, Node::Take(_) | Node::Pack { .. } | Node::Bucket { .. } | Node::Batch { .. });
        let shuffles =
            chain.nodes.iter().take_while(|node| !is_ordered(node)).any(|node| matches!(node, Node::Shuffle { .. }));
        if let Head::Source { id, interleave, .. } = &mut chain.head {
            *interleave = shuffles && matches!(facts.sources[*id].kind, Kind::Records { .. });
        }
    });
    plan
}
