use stoker_kernels::image::Rect;

use crate::op::Op;
use crate::plan::Plan;

/// A crop goes before a step that only moves pixels, or treats each alone.
pub fn crop_early(plan: &mut Plan) -> bool {
    plan.rewrite_pair(|plan, index, step, next| {
        let &Op::Crop(rect) = next else { return None };
        let earlier = match step {
            Op::Mirror => Rect { x: plan.shape_before(index).width - rect.right(), ..rect },
            Op::Flip => Rect { y: plan.shape_before(index).height - rect.bottom(), ..rect },
            Op::Transpose => Rect { x: rect.y, y: rect.x, width: rect.height, height: rect.width },
            Op::DropAlpha | Op::ToGray | Op::ToRgb | Op::Permute(_) => rect,
            Op::Table(_) | Op::Brightness(_) | Op::Saturation(_) | Op::Hue(_) => rect,
            _ => return None,
        };
        Some(vec![Op::Crop(earlier), step.clone()])
    })
}
