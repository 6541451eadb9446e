#![allow(dead_code, reason = "each test file uses its own part")]

mod opencv;
mod torch;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use stoker_host::segment::{Record, Segment};
use stoker_kernels::image::geometry::{Border, crop};
use stoker_kernels::image::resize::Filter;
use stoker_kernels::image::tensor::{Elements, Layout};
use stoker_kernels::image::{Image, Rect};
use stoker_recipes::arguments::Argument::{self, Float, Integer, List, Text};
use stoker_recipes::operator::{Call, Op, Reach};
use stoker_recipes::operators::affine::{Affine, Interpolation};
use stoker_recipes::operators::{
    box_blur::BoxBlur, cast::Cast, convert::Convert, convolve::Convolve, crop::Crop, erase::Erase,
    gaussian_blur::GaussianBlur, interleave::Interleave, mix_gray::MixGray, pad::Pad, paste::Paste, permute::Permute,
    reader, resize::Resize, table::LookUp,
};
use stoker_recipes::recipe::{Definition, Recipe};
use stoker_recipes::schedule::Schedule;
use stoker_recipes::shape::{Element, Shape};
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

/// An operator as Python asks for it.
pub fn named(name: &str, arguments: &[Argument]) -> Op {
    reader(name).unwrap()(arguments).unwrap()
}

pub fn resize(shape: Shape, filter: Option<Filter>, size: (usize, usize), down_first: bool) -> Resize {
    Resize { size, filter, corners: [0.0, 0.0, shape.width as f32, shape.height as f32], down_first }
}

pub fn normalize(channels: usize, layout: Layout) -> Cast {
    let element = |index: usize| ((index % 256) as f32 / 255.0 - 0.4 - (index / 256) as f32 / 9.0) / 0.229;
    let bytes = (0..256 * channels).flat_map(|index| element(index).to_ne_bytes()).collect();
    Cast { element: Element::F32, elements: Arc::new(Elements::new(4, bytes).unwrap()), layout }
}

fn random_bytes(random: &mut Rng, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    random.fill(&mut bytes);
    bytes
}

fn random_cast(random: &mut Rng, channels: usize) -> Cast {
    let layout = if random.bool() { Layout::Planar } else { Layout::Interleaved };
    match random.choice([Element::U8, Element::U16, Element::F32, Element::F32, Element::F64]).unwrap() {
        Element::F32 => normalize(channels, layout),
        element => {
            let elements = Elements::new(element.size(), random_bytes(random, 256 * channels * element.size()));
            Cast { element, elements: Arc::new(elements.unwrap()), layout }
        }
    }
}

/// One with one input, which may refuse this `shape`.
fn random_op(random: &mut Rng, shape: Shape) -> Op {
    let (size, factor) = ((random.usize(1..70), random.usize(1..70)), 2.0 * random.f32());
    let fill = if random.bool() { [7; 3] } else { [1, 2, 3] };
    let corner = (random.isize(-20..40), random.isize(-20..40));
    match random.u8(..31) {
        0 if shape.channels == 1 => named("palette", &[Argument::Bytes(&random_bytes(random, 600)), Integer(3)]),
        0 if random.bool() => MixGray { weights: [19594, 38468, 7474], bias: random.u16(..) }.into(),
        0 => named("pillow_pixels", &[]),
        1..=3 => Crop::to(random_rect(random, shape.bounds())).into(),
        4 => Crop { corner, size, fill }.into(),
        5 => Crop { corner, size, fill: [0; 3] }.into(),
        6 | 7 => {
            let border = [Border::Constant(fill), Border::Edge, Border::Reflect, Border::Symmetric][random.usize(..4)];
            Pad { sides: [0; 4].map(|_| random.usize(..9)), border }.into()
        }
        8 | 9 => {
            let filters = [Filter::Box, Filter::Bilinear, Filter::Hamming, Filter::Bicubic, Filter::Lanczos];
            let part = if random.bool() { shape.bounds() } else { random_rect(random, shape.bounds()) };
            let size = if random.u8(..8) == 0 { (part.width, part.height) } else { size };
            let corners = [part.x, part.y, part.right(), part.bottom()].map(|side| side as f32);
            Resize { size, filter: filters.get(random.usize(..6)).copied(), corners, down_first: random.bool() }.into()
        }
        10 => {
            let size = List(vec![Integer(size.0 as i64), Integer(size.1 as i64)]);
            let filter = Text(if random.bool() { "BILINEAR" } else { "BICUBIC" });
            named("torch_resize", &[size, filter, Integer(random.bool().into())])
        }
        11 => {
            let kinds = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic];
            let matrix = [0.0; 6].map(|_| 2.0 * random.f64() - 0.5);
            Affine { size, matrix, interpolation: kinds[random.usize(..3)], fill }.into()
        }
        12 | 13 => {
            let mut table = [[0; 256]; 3];
            random.fill(table.as_flattened_mut());
            LookUp::new(if random.bool() { table } else { [table[0]; 3] }).into()
        }
        14 | 15 => named("transpose", &[Integer(random.i64(..).rem_euclid(7))]),
        16..=18 => if shape.channels == 3 { Convert::GRAY } else { Convert::RGB }.into(),
        19..=21 => {
            let name = ["brightness", "contrast", "saturation", "sharpness"][random.usize(..4)];
            named(name, &[Float(factor.into())])
        }
        22 => named("hue", &[Integer(random.i64(0..256))]),
        23 => {
            let count = [3, 3, 3, 2, 5][random.usize(..5)];
            let order = (0..count).map(|_| random.usize(..shape.channels)).collect();
            if random.u8(..3) == 0 { Interleave(order).into() } else { Permute(order).into() }
        }
        24 => named(["autocontrast", "equalize"][random.usize(..2)], &[]),
        25 => BoxBlur { radii: [factor, 3.0 * factor], passes: 3 }.into(),
        26 => {
            let weights = [0.2, 0.6, 0.2].iter().flat_map(|down| [0.25, 0.5, 0.25].map(|across| down * across));
            GaussianBlur::new(3, weights.collect()).unwrap().into()
        }
        27 => Convolve { weights: [0.0; 9].map(|_| random.f32() - 0.4), offset: factor }.into(),
        28 => Paste { corner, size, color: Some(fill) }.into(),
        29 => random_cast(random, shape.channels).into(),
        _ => random_erase(random, shape).into(),
    }
}

fn random_array_ops(random: &mut Rng) -> Vec<Op> {
    let [blue_first, lanes, fuses] = [random.i64(0..2), 16 * random.i64(0..3), random.i64(0..2)].map(Integer);
    let size = List(vec![Integer(random.i64(1..70)), Integer(random.i64(1..70))]);
    match random.u8(..4) {
        0 => vec![named("opencv_to_hsv", &[blue_first])],
        1 => vec![named("opencv_from_hsv", &[blue_first, lanes, fuses])],
        2 => {
            // In eighths every sum is exact, so none is in doubt.
            let axes = [1..20, -99..99, 1..20, -99..99].map(|eighths| Float(f64::from(random.i32(eighths)) / 8.0));
            vec![named("ipp_scale", &[size, List(axes.into()), List(vec![Integer(114); 3])])]
        }
        _ => vec![
            Crop { corner: (0, 0), size: (24, 12), fill: [0; 3] }.into(),
            named("patches", &[3, 2, 2].map(Integer)),
        ],
    }
}

fn random_erase(random: &mut Rng, shape: Shape) -> Erase {
    let rect = random_rect(random, shape.bounds());
    let pixels = if random.bool() { 1 } else { rect.area() };
    // Such bytes make no float that is not a number, whose bits would depend on the instructions.
    let values = random_bytes(random, pixels * shape.channels * shape.element.size());
    Erase { rect, values: values.iter().map(|byte| byte & 0x3F).collect() }
}

pub fn random_source(random: &mut Rng, side: usize) -> Recipe {
    let (width, height) = (random.usize(1..side), random.usize(1..side));
    let channels = [1, 1, 3, 3, 3, 3, 4, 6][random.usize(..8)];
    Recipe::new(Source::from_pixels(noise(random, width, height, channels)))
}

/// Adds some random steps to one of `nodes`, and adds those to `nodes`. Gives the last, often as a tensor.
pub fn random_view(random: &mut Rng, nodes: &mut Vec<Recipe>) -> Recipe {
    let mut recipe = nodes[random.usize(..nodes.len())].clone();
    for _ in 0..random.usize(..8) {
        let next = if random.u8(..10) == 0 {
            let pasted = &nodes[random.usize(..nodes.len())];
            let mask = random.bool().then(|| pasted.then(Convert::GRAY)).flatten();
            let corner = (random.isize(-20..40), random.isize(-20..40));
            let paste = Paste { corner, size: (pasted.shape().width, pasted.shape().height), color: None };
            Recipe::combine(paste.into(), [recipe.clone(), pasted.clone()].into_iter().chain(mask).collect())
        } else if random.u8(..20) == 0 {
            let (weight, other) = (random.f64(), recipe.then(named("transpose", &[Integer(0)])));
            let sum = named("weighted_sum", &[Argument::Input, Float(weight), Float(1.0 - weight)]);
            other.and_then(|other| Recipe::combine(sum, vec![recipe.clone(), other]))
        } else if random.u8(..8) == 0 {
            recipe.finish(random_array_ops(random))
        } else if random.u8(..8) == 0 {
            opencv::random_step(random, &recipe)
        } else if random.u8(..4) == 0 {
            recipe.finish(torch::random_ops(random, recipe.shape()))
        } else {
            recipe.then(random_op(random, recipe.shape()))
        };
        nodes.extend(next.clone());
        recipe = next.unwrap_or(recipe);
    }
    if random.u8(..3) > 0 {
        recipe = recipe.then(random_cast(random, recipe.shape().channels)).unwrap_or(recipe);
    }
    if random.u8(..5) == 0 {
        recipe = recipe.then(random_erase(random, recipe.shape())).unwrap_or(recipe);
    }
    recipe
}

/// Follows `recipe` to the letter: all of every node, with no rule, and nothing shared.
pub fn literally(recipe: &Recipe) -> Image {
    let (output, region) = (recipe.shape(), recipe.shape().bounds());
    match recipe.definition() {
        Definition::Source(source) => source.read(region, None).unwrap(),
        Definition::Operator(op, inputs) => {
            let shapes: Vec<_> = inputs.iter().map(Recipe::shape).collect();
            let mut images = inputs.iter().enumerate().map(|(index, input)| match op.properties().reach {
                Reach::Whole => literally(input),
                _ => crop(&literally(input), input.shape().in_planes(op.needs(region, &shapes, index))),
            });
            let image = images.next().unwrap();
            op.compute(image, &Call { others: &images.collect::<Vec<_>>(), inputs: &shapes, output, region })
        }
    }
}

/// Computes `recipes` in one schedule. Gives their results, and the schedule as text.
pub fn scheduled(recipes: &[Recipe]) -> (Vec<Vec<u8>>, String) {
    let mut results: Vec<_> = recipes.iter().map(|recipe| vec![0; recipe.shape().bytes()]).collect();
    let schedule = Schedule::new(recipes, None);
    let text = schedule.to_string();
    let destinations = results.iter_mut().map(Vec::as_mut_slice);
    schedule.write(destinations, Source::read).unwrap();
    (results, text)
}

/// The files of the cache under `root`.
pub fn segments(root: &Path) -> Vec<Segment> {
    let open = |number| File::options().read(true).write(true).open(root.join(format!("pixels-2/segment-{number}")));
    Vec::from_iter((0..8).map(|number| Segment::new(open(number).unwrap(), 0)))
}

pub fn records(root: &Path) -> Vec<Record> {
    segments(root).iter().flat_map(Segment::all).collect()
}
