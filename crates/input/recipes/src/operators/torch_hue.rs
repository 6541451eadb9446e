//! torchvision's `adjust_hue` of a tensor: to HSV and back, in single precision.

use stoker_kernels::image::Image;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{for_samples, samples, unit};
use crate::shape::Shape;

/// With the part of a turn that it adds, from -0.5 to 0.5. Floats must be finite, and not negative.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchHue(f32);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (turn,): (f64,) = parse(arguments)?;
    (turn.abs() <= 0.5).then(|| TorchHue(turn as f32).into())
}

impl Operator for TorchHue {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        samples(inputs).filter(|input| input.channels == 3)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        turn_all(call.output.element, &mut image, self.0);
        image
    }
}

/// Both values are found before the choice, so that it compiles to a blend of vectors.
#[inline(always)]
fn choose(condition: bool, yes: f32, no: f32) -> f32 {
    std::hint::select_unpredictable(condition, yes, no)
}

#[inline(always)]
fn turned(red: f32, green: f32, blue: f32, turn: f32) -> [f32; 3] {
    let (upper, lower) = (choose(red > green, red, green), choose(red > green, green, red));
    let (value, least) = (choose(upper > blue, upper, blue), choose(lower < blue, lower, blue));
    let (range, is_gray) = (value - least, value == least);
    let saturation = range / choose(is_gray, 1.0, value);

    // The hue comes from how far the other two channels are below the largest.
    let (is_red, is_green) = (value == red, value == green);
    let below = |channel: f32| (value - channel) / choose(is_gray, 1.0, range);
    let added = below(choose(is_red, blue, choose(is_green, red, green)));
    let taken = below(choose(is_red, green, choose(is_green, blue, red)));
    let hue = (added + choose(is_red, 0.0, choose(is_green, 2.0, 4.0)) - taken) * (1.0 / 6.0) + 1.0;
    let hue = hue - choose(hue >= 1.0, 1.0, 0.0) + turn;
    let sixths = (hue - hue.floor()) * 6.0;

    let sector = sixths.floor();
    let (part, rest) = (saturation * (sixths - sector), 1.0 - saturation);
    let (falling, rising, low) = (unit((1.0 - part) * value), unit((part + rest) * value), unit(rest * value));
    let by_sector = |[first, second, third, fourth, fifth, sixth]: [f32; 6]| {
        let early = choose(sector == 1.0, second, choose(sector == 2.0, third, first));
        choose(sector == 3.0, fourth, choose(sector == 4.0, fifth, choose(sector == 5.0, sixth, early)))
    };
    [
        by_sector([value, falling, low, low, rising, value]),
        by_sector([rising, value, value, falling, low, low]),
        by_sector([low, low, rising, value, value, falling]),
    ]
}

for_samples! {
    fn turn_all<S>(image: &mut Image, turn: f32) {
        let (shrink, grow) = if S::IS_BYTE { (1.0 / 255.0, 255.999) } else { (1.0, 1.0) };
        let [red, green, blue] = S::rgb(image);
        for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
            let new = turned(red.load() * shrink, green.load() * shrink, blue.load() * shrink, turn);
            (*red, *green, *blue) = (S::store(new[0] * grow), S::store(new[1] * grow), S::store(new[2] * grow));
        }
    }
}
