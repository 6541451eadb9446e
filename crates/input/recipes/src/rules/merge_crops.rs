use crate::op::Op;
use crate::plan::Plan;

/// A crop of a crop is one crop, and a crop of everything is none.
pub fn merge_crops(plan: &mut Plan) -> bool {
    let is_whole =
        |&index: &usize| matches!(plan.ops[index], Op::Crop(rect) if rect == plan.shape_before(index).bounds());
    if let Some(index) = (0..plan.ops.len()).find(is_whole) {
        plan.ops.remove(index);
        return true;
    }
    plan.rewrite_pair(|_, _, first, second| match (first, second) {
        (Op::Crop(outer), Op::Crop(inner)) => Some(vec![Op::Crop(outer.place(*inner))]),
        _ => None,
    })
}
