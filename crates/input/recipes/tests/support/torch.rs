//! Random operators of those that stand for torch's kernels.

use fastrand::Rng;
use stoker_kernels::image::tensor::Layout;
use stoker_recipes::arguments::Argument::{self, Bytes, Float, Integer, List, Text};
use stoker_recipes::operator::Op;
use stoker_recipes::shape::Shape;

use super::{named, normalize};

fn pair(first: usize, second: usize) -> Argument<'static> {
    List(vec![Integer(first as i64), Integer(second as i64)])
}

fn flag(random: &mut Rng) -> Argument<'static> {
    Integer(random.bool().into())
}

/// The arguments of a grid.
fn grid(random: &mut Rng, shape: Shape, size: Argument<'static>) -> Vec<Argument<'static>> {
    let scales = [1.0, 1.0, 9.0, 1.0, 1.0, 9.0, 1e-3, 1e-3];
    let matrix =
        scales[..if random.bool() { 6 } else { 8 }].iter().map(|scale| Float(scale * (2.0 * random.f64() - 0.5)));
    vec![List(matrix.collect()), pair(shape.width, shape.height), size, flag(random)]
}

/// A few in a row, on bytes or on floats. They may refuse this `shape`.
pub fn random_ops(random: &mut Rng, shape: Shape) -> Vec<Op> {
    let (size, factor) = (pair(random.usize(1..70), random.usize(1..70)), Float(2.0 * random.f64()));
    let choice = random.usize(..17);
    let op = match choice {
        0..=2 => named(["torch_brightness", "torch_saturation", "torch_contrast"][choice], &[factor]),
        3 => named("torch_hue", &[Float(random.f64() - 0.5)]),
        4 | 5 => named(["torch_gray", "torch_mean"][choice - 4], &[]),
        6 => named("torch_nearest", &[size, flag(random)]),
        7 => {
            let fill = List(vec![Float(7.5); if random.bool() { shape.channels } else { 0 }]);
            named("torch_warp", &[vec![flag(random), fill], grid(random, shape, size)].concat())
        }
        8 => return vec![named("torch_grid", &grid(random, shape, size)), named("round", &[])],
        9 => return vec![named("torch_sharpness", &[factor])],
        10 => return vec![named("torch_autocontrast", &[])],
        // Runs of 3, 9, 8, 25 and 3.
        11 => return vec![named("run_lengths", &[pair(8, 6), Bytes(b"398`0K")])],
        12 => named("float_resize", &[size, flag(random), Integer(4)]),
        13 => named("float_bilinear", &[size]),
        14 => named("arithmetic", &[Text(["add", "sub", "mul", "div"][random.usize(..4)]), List(vec![factor])]),
        15 => named("float_interleave", &[]),
        _ => return vec![named("torch_mean", &[]), named("round", &[])],
    };
    let floats = normalize(shape.channels, Layout::Planar).into();
    match choice {
        15 => vec![floats, op],
        ..8 if random.bool() => vec![op],
        _ => vec![floats, op, named("round", &[])],
    }
}
