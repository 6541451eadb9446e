#![allow(dead_code, reason = "each test file uses its own part")]

use std::sync::Arc;

use fastrand::Rng;
use stoker_kernels::image::affine::{Affine, Interpolation};
use stoker_kernels::image::gaussian_blur::Kernel;
use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::resize::{Axis, Filter, Resize};
use stoker_kernels::image::tensor::{Elements, Layout};
use stoker_kernels::image::{Image, Rect};
use stoker_recipes::op::{Op, Shape};
use stoker_recipes::plan::{Output, Plan};
use stoker_recipes::recipe::Recipe;
use stoker_recipes::source::Source;

pub fn noise(random: &mut Rng, width: usize, height: usize, channels: usize) -> Image {
    let mut image = Image::new(width, height, channels);
    random.fill(image.samples_mut());
    image
}

pub fn random_rect(random: &mut Rng, within: Rect) -> Rect {
    let (x, y) = (random.usize(..within.width), random.usize(..within.height));
    Rect { x, y, width: random.usize(1..=within.width - x), height: random.usize(1..=within.height - y) }
}

pub fn resize(shape: Shape, filter: Filter, (width, height): (usize, usize), down_first: bool) -> [Op; 2] {
    let axis = |from: usize, to| Axis::new(filter, from, (0.0, from as f32), to).unwrap();
    let resize = Resize { across: axis(shape.width, width), down: axis(shape.height, height), down_first };
    [Op::Crop(resize.reads()), Op::Resize(resize)]
}

pub fn normalized(channels: usize, layout: Layout) -> Output {
    let element = |index: usize| ((index % 256) as f32 / 255.0 - 0.4 - (index / 256) as f32 / 9.0) / 0.229;
    let bytes = (0..256 * channels).flat_map(|index| element(index).to_ne_bytes()).collect();
    Output::Tensor { elements: Arc::new(Elements::new(4, bytes).unwrap()), layout, patches: Vec::new() }
}

fn random_ops(random: &mut Rng, shape: Shape) -> Vec<Op> {
    let (size, factor) = ((random.usize(1..70), random.usize(1..70)), 2.0 * random.f32());
    let fill = if random.bool() { [7; 3] } else { [1, 2, 3] };
    let filters = [Filter::Box, Filter::Bilinear, Filter::Hamming, Filter::Bicubic, Filter::Lanczos];
    let interpolation = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic][random.usize(..3)];
    let border = [Border::Constant(fill), Border::Edge, Border::Reflect, Border::Symmetric][random.usize(..4)];
    let mut table = [[0; 256]; 3];
    random.fill(table.as_flattened_mut());
    let weights = [0.2, 0.6, 0.2].iter().flat_map(|down| [0.25, 0.5, 0.25].map(|across| down * across)).collect();
    let ops = [
        Op::Pad([0; 4].map(|_| random.usize(..9)), border),
        Op::Affine(Affine { size, matrix: [0.0; 6].map(|_| 2.0 * random.f64() - 0.5), interpolation, fill }),
        Op::Table(Arc::new(if random.bool() { table } else { [table[0]; 3] })),
        Op::Mirror,
        Op::Flip,
        Op::Transpose,
        Op::DropAlpha,
        Op::ToGray,
        Op::ToRgb,
        Op::Brightness(factor),
        Op::Contrast(factor),
        Op::Saturation(factor),
        Op::Sharpness(factor),
        Op::Hue(random.u8(..)),
        Op::Permute([2, 0, 1]),
        Op::Autocontrast,
        Op::Equalize,
        Op::BoxBlur { radii: (factor, 3.0 * factor), passes: 3 },
        Op::GaussianBlur(Arc::new(Kernel::new(3, weights).unwrap())),
    ];
    match random.u8(..9) {
        8 => vec![ops[0].clone()],
        0 | 1 => vec![Op::Crop(random_rect(random, shape.bounds()))],
        2 => resize(shape, filters[random.usize(..5)], size, random.bool()).into(),
        3 => vec![if shape.channels == 1 { Op::ToRgb } else { Op::ToGray }],
        _ => vec![ops[random.usize(..ops.len())].clone()],
    }
}

pub fn random_source(random: &mut Rng, side: usize) -> Recipe {
    let (width, height, channels) = (random.usize(1..side), random.usize(1..side), [1, 3, 3, 4][random.usize(..4)]);
    let recipe = Recipe::new(Source::from_pixels(noise(random, width, height, channels)));
    recipe.then([Op::DropAlpha]).unwrap_or(recipe)
}

/// Adds some random steps, and picks a form for the result.
pub fn random_view(random: &mut Rng, mut recipe: Recipe) -> (Recipe, Output) {
    for _ in 0..random.usize(..8) {
        recipe = recipe.then(random_ops(random, recipe.shape())).unwrap_or(recipe);
    }
    let tensor = normalized(recipe.shape().channels, if random.bool() { Layout::Planar } else { Layout::Interleaved });
    (recipe, if random.u8(..3) == 0 { Output::Pixels } else { tensor })
}

/// The result of `plan`, which came from `recipe`.
pub fn result_of(recipe: &Recipe, plan: &Plan) -> Vec<u8> {
    let mut out = vec![0; plan.output.length(recipe.shape()).unwrap()];
    plan.run(recipe.source().read(plan.region, None, false).unwrap().image, &mut out);
    out
}
