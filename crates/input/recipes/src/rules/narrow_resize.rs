use crate::op::Op;
use crate::plan::Plan;

/// A resize that is then cropped makes only the window that is kept, from only the pixels under it.
pub fn narrow_resize(plan: &mut Plan) -> bool {
    plan.rewrite_pair(|_, _, first, second| {
        let (Op::Resize(resize), Op::Crop(window)) = (first, second) else { return None };
        let narrowed = resize.narrowed(*window);
        Some(vec![Op::Crop(resize.reads().locate(narrowed.reads())), Op::Resize(narrowed)])
    })
}
