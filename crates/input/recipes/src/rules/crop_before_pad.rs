use stoker_kernels::image::Rect;
use stoker_kernels::image::geometry::Border;

use crate::op::Op;
use crate::plan::Plan;

/// Cropping an image with a plain border becomes cropping the image, and adding what is left of the border.
pub fn crop_before_pad(plan: &mut Plan) -> bool {
    plan.rewrite_pair(|plan, index, step, next| {
        let (&Op::Pad([left, top, ..], border @ Border::Constant(_)), &Op::Crop(rect)) = (step, next) else {
            return None;
        };
        let image = Rect { x: left, y: top, ..plan.shape_before(index).bounds() };
        let (x, y) = (rect.x.max(image.x), rect.y.max(image.y));
        let (right, bottom) = (rect.right().min(image.right()), rect.bottom().min(image.bottom()));
        (x < right && y < bottom).then(|| {
            let inner = image.locate(Rect { x, y, width: right - x, height: bottom - y });
            let sides = [x - rect.x, y - rect.y, rect.right() - right, rect.bottom() - bottom];
            [Op::Crop(inner)].into_iter().chain((sides != [0; 4]).then_some(Op::Pad(sides, border))).collect()
        })
    })
}
