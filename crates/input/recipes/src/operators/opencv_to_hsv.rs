//! OpenCV's `cvtColor` from colour to 8-bit HSV, in which a hue is a number of 180ths of a circle.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// `COLOR_BGR2HSV` or `COLOR_RGB2HSV`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToHsv {
    /// Whether the input is BGR.
    pub blue_first: bool,
}

/// Takes whether blue comes first.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(blue_first,)| ToHsv { blue_first }.into())
}

impl Operator for ToHsv {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|input| input.channels == 3)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let [first, second, third] = image.rgb_mut();
        convert(first, second, third, self.blue_first);
        image
    }
}

/// Adding this to a float under 2^22 rounds it, and leaves the whole number in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

/// `numerator` times `reciprocal`, which is first rounded to 12 binary places, as OpenCV's tables are. Every product
/// is a whole number that a float holds exactly.
#[inline(always)]
fn divide(numerator: i16, reciprocal: f32) -> i16 {
    let product = f32::from(numerator) * (reciprocal + ROUNDER - ROUNDER);
    // The half makes ties round upwards.
    ((product + 0.5) * (1.0 / 4096.0) + ROUNDER).to_bits() as i16
}

multiversion! {
    avx512 fn convert(first: &mut [u8], second: &mut [u8], third: &mut [u8], blue_first: bool) {
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            // Given a choice, the compiler would choose between the addresses, and then not vectorize the loop.
            let swap = (*first ^ *third) & 0u8.wrapping_sub(blue_first.into());
            let (red, green, blue) = (*first ^ swap, *second, *third ^ swap);
            let value = red.max(green).max(blue);
            let range = value - red.min(green).min(blue);
            let [r, g, b, spread] = [red, green, blue, range].map(i16::from);
            let sixths = if value == red {
                g - b
            } else if value == green {
                b - r + 2 * spread
            } else {
                r - g + 4 * spread
            };
            // One division gives both reciprocals, and neither is ever near enough to a tie for its error to show.
            let (by_value, by_range) = (f32::from(value.max(1)), f32::from(range.max(1)));
            let both = 1.0 / (by_value * by_range);
            let hue = divide(sixths, 30.0 * 4096.0 * by_value * both);
            *first = (if hue < 0 { hue + 180 } else { hue }) as u8;
            *second = divide(spread, 255.0 * 4096.0 * by_range * both) as u8;
            *third = value;
        }
    }
}
