//! Random steps of OpenCV's.

use fastrand::Rng;
use stoker_kernels::image::Image;
use stoker_kernels::image::geometry::Border;
use stoker_recipes::operators::opencv_resize::OpencvResize;
use stoker_recipes::operators::opencv_warp::{Mapping, OpencvWarp};
use stoker_recipes::recipe::Recipe;
use stoker_recipes::source::Source;

/// A resize, a warp or a remap of `recipe`, unless that is refused.
pub fn random_step(random: &mut Rng, recipe: &Recipe) -> Option<Recipe> {
    let (size, is_linear) = ([random.usize(1..90), random.usize(1..70)], random.bool());
    let [a, b, c, d, e, f] = [3.0, 2.0, 90.0, 2.0, 3.0, 90.0].map(|most| most * (random.f64() - 0.3));
    let mapping = match random.u8(..5) {
        0 | 1 => return recipe.then(OpencvResize { size, is_linear }),
        2 => Mapping::Affine([a, b, c, d, e, f]),
        3 => Mapping::Perspective([a, b, c, d, e, f, a / 200.0, b / -100.0, 1.0]),
        _ => Mapping::Maps([-10.0, -10.0, 50.0, 50.0]),
    };
    let mut inputs = vec![recipe.clone()];
    while matches!(mapping, Mapping::Maps(_)) && inputs.len() < 3 {
        let mut map = Image::new(4 * size[0], size[1], 1);
        map.samples_mut().as_chunks_mut().0.fill_with(|| (60.0 * random.f32() - 10.0).to_ne_bytes());
        inputs.push(Recipe::new(Source::from_pixels(map)));
    }
    let constants = [[7; 3], [1, 2, 3]].map(Border::Constant);
    let border = [constants[0], constants[1], Border::Edge, Border::Reflect, Border::Symmetric][random.usize(..5)];
    Recipe::combine(OpencvWarp { size, mapping, is_linear, is_fixed: random.bool(), border }.into(), inputs)
}
