use stoker_kernels::image::geometry::Border;

use crate::op::Op;
use crate::plan::{Output, Plan};

/// A gray image that is widened to RGB keeps one plane for as long as the three would be equal.
pub fn stay_gray(plan: &mut Plan) -> bool {
    if plan.ops.last() == Some(&Op::ToRgb) && matches!(plan.output, Output::Tensor { .. }) {
        plan.ops.pop();
        return true;
    }
    plan.rewrite_pair(|_, _, first, next| match (first, next) {
        (Op::ToRgb, Op::ToGray) => Some(vec![]),
        (Op::ToRgb, Op::Saturation(_) | Op::Hue(_) | Op::Permute(_)) => Some(vec![Op::ToRgb]),
        (Op::ToRgb, _) if keeps_gray(next) => Some(vec![next.clone(), Op::ToRgb]),
        _ => None,
    })
}

fn keeps_gray(op: &Op) -> bool {
    fn alike<T: PartialEq>([red, green, blue]: &[T; 3]) -> bool {
        red == green && green == blue
    }
    match op {
        Op::Pad(_, Border::Constant(fill)) => alike(fill),
        Op::Affine(affine) => alike(&affine.fill),
        Op::Table(table) => alike(table),
        // Moving a crop is `crop_early`'s job.
        Op::Crop(_) => false,
        Op::Pad(..) | Op::Mirror | Op::Flip | Op::Transpose | Op::Resize(_) => true,
        Op::Brightness(_) | Op::Contrast(_) | Op::Sharpness(_) | Op::Autocontrast | Op::Equalize => true,
        Op::Convolve { .. } | Op::BoxBlur { .. } | Op::GaussianBlur(_) => true,
        Op::DropAlpha | Op::ToGray | Op::ToRgb | Op::Saturation(_) | Op::Hue(_) | Op::Permute(_) => false,
    }
}
