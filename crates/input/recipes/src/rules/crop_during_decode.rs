use crate::op::Op;
use crate::plan::Plan;

/// A leading crop becomes the region to decode.
pub fn crop_during_decode(plan: &mut Plan) -> bool {
    let Some(&Op::Crop(rect)) = plan.ops.first() else { return false };
    plan.region = plan.region.place(rect);
    plan.ops.remove(0);
    true
}
