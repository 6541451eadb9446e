//! Changes of colour, and blur.

use stoker_kernels::image::color::table_of;
use stoker_recipes::operator::Op;
use stoker_recipes::operators::{
    brightness::Brightness, contrast::Contrast, gaussian_blur::GaussianBlur, hue::Hue, permute::Permute,
    saturation::Saturation, sharpness::Sharpness, table::LookUp,
};

use super::canvas::{on_canvas, pixels};
use crate::arguments::{NOT_NEGATIVE, POSITIVE};
use crate::{Arguments, Operator, Outcome};

const LARGEST_BLUR: usize = 255;

pub fn invert() -> Op {
    LookUp::new(table_of(|value| !value)).into()
}

pub fn posterize(bits: usize) -> Op {
    LookUp::new(table_of(|value| value & (0xFF00u16 >> bits) as u8)).into()
}

pub fn solarize(threshold: f64) -> Op {
    LookUp::new(table_of(|value| if f64::from(value) < threshold { value } else { !value })).into()
}

pub fn sharpness(arguments: &Arguments) -> Outcome<Op> {
    arguments.number("sharpness_factor", NOT_NEGATIVE).map(|factor| Sharpness(factor as f32).into())
}

/// The ranges of brightness, contrast, saturation and hue. One that can change nothing is `None`.
fn ranges(arguments: &Arguments) -> Outcome<Vec<Option<(f64, f64)>>> {
    let range = |name: &str| {
        let (centre, bounds) = if name == "hue" { (0.0, -0.5..=0.5) } else { (1.0, NOT_NEGATIVE) };
        let range = arguments.optional(name, |name| arguments.spread(name, centre, bounds))?;
        Ok(range.filter(|&range| range != (centre, centre)))
    };
    ["brightness", "contrast", "saturation", "hue"].into_iter().map(range).collect()
}

/// `kind` counts as in [`ranges`].
fn adjustment(kind: usize, factor: f64) -> Op {
    match kind {
        0 => Brightness(factor as f32).into(),
        1 => Contrast(factor as f32).into(),
        2 => Saturation(factor as f32).into(),
        _ => Hue((factor * 255.0) as i32 as u8).into(),
    }
}

pub fn jitter(arguments: &Arguments) -> Outcome<Operator> {
    let ranges = ranges(arguments)?;
    on_canvas(pixels(2.0).random(), move |canvas, random| {
        let mut order = [0, 1, 2, 3];
        random.shuffle(&mut order);
        order
            .into_iter()
            .filter_map(|kind| Some(adjustment(kind, random.uniform(ranges[kind]?))))
            .try_for_each(|op| canvas.then(op))
    })
}

pub fn photometric_distort(arguments: &Arguments) -> Outcome<Operator> {
    let (ranges, probability) = (ranges(arguments)?, arguments.probability()?);
    on_canvas(pixels(1.0).random(), move |canvas, random| {
        let order = if random.chance(0.5) { [0, 1, 2, 3] } else { [0, 2, 3, 1] };
        let mut ops = order.into_iter().filter_map(|kind| {
            ranges[kind].filter(|_| random.chance(probability)).map(|range| adjustment(kind, random.uniform(range)))
        });
        ops.try_for_each(|op| canvas.then(op))?;
        let mut channels = [0, 1, 2];
        if random.chance(probability) && canvas.channels() == 3 {
            random.shuffle(&mut channels);
        }
        if channels == [0, 1, 2] { Ok(()) } else { canvas.then(Permute(channels.into())) }
    })
}

pub fn grayscale(arguments: &Arguments) -> Outcome<Operator> {
    let channels = arguments.count("num_output_channels", 1..=3).ok().filter(|&channels| channels != 2);
    let channels = channels.ok_or_else(|| arguments.wrong("num_output_channels", "1 or 3"))?;
    on_canvas(pixels(0.1), move |canvas, _| canvas.gray(channels))
}

pub fn gaussian_blur(arguments: &Arguments) -> Outcome<Operator> {
    // Unlike other sizes, this one has the width first.
    let (height, width) = arguments.size("kernel_size")?;
    if [width, height].iter().any(|&side| side % 2 == 0 || side > LARGEST_BLUR) {
        return Err(arguments.wrong("kernel_size", &format!("odd, and at most {LARGEST_BLUR}")));
    }
    let sigma = match arguments.raw("sigma").is_array() {
        true => arguments.range("sigma", POSITIVE)?,
        false => arguments.number("sigma", POSITIVE).map(|sigma| (sigma, sigma))?,
    };
    let traits = if sigma.0 == sigma.1 { pixels(2.0) } else { pixels(2.0).random() };
    on_canvas(traits, move |canvas, random| {
        let sigma = random.uniform(sigma);
        let bell = |length: usize| {
            let heights: Vec<f64> =
                (0..length).map(|at| libm::exp(-0.5 * ((at as f64 - (length / 2) as f64) / sigma).powi(2))).collect();
            let sum: f64 = heights.iter().sum();
            heights.into_iter().map(move |height| (height / sum) as f32)
        };
        let across: Vec<f32> = bell(width).collect();
        // Weights too small to matter are zeroed, since the smallest floats are many times slower to multiply.
        let weights = bell(height).flat_map(|down| across.iter().map(move |across| down * across));
        let blur = GaussianBlur::new(width, weights.map(|weight| if weight < 1e-20 { 0.0 } else { weight }).collect());
        canvas.then(blur.ok_or("the blur's weights do not sum to 1")?)
    })
}
