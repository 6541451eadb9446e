//! torchvision's hue shift: through Pillow's 8-bit HSV and back, so even a shift of 0 changes some pixels.

use stoker_kernels::cpu::{truncate, truncate_double};
use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Turns the hue by this many 256ths of a circle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hue(pub u8);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(shift,)| Hue(shift).into())
}

impl Operator for Hue {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Unchanged, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        if image.channels() == 3 {
            let [red, green, blue] = image.rgb_mut();
            to_hsv(red, green, blue, self.0);
            to_rgb(red, green, blue);
        }
        image
    }
}

multiversion! {
    avx512 fn to_hsv(first: &mut [u8], second: &mut [u8], third: &mut [u8], shift: u8) {
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            let (red, green, blue) = (*first, *second, *third);
            let value = red.max(green).max(blue);
            let range = value - red.min(green).min(blue);
            let (sector, ahead, behind) = if red == value {
                (0u8, blue, green)
            } else if green == value {
                (2, red, blue)
            } else {
                (4, green, red)
            };
            let distance = |channel: u8| f64::from(f32::from(value - channel) / f32::from(range.max(1)));
            let sixths = (f64::from(sector) + distance(ahead) - distance(behind)) as f32;
            let turns = f64::from(sixths) / 6.0 + 1.0;
            let hue = (if turns >= 1.0 { turns - 1.0 } else { turns }) as f32;
            *first = truncate_double(f64::from(hue) * 255.0).wrapping_add(shift);
            *second = truncate(f32::from(range) * 255.0 / f32::from(value.max(1)));
            *third = value;
        }
    }
}

/// Pillow's arithmetic for the channel that lies between the other two.
fn middle_of(hue: u8, saturation: u8, value: u8) -> u8 {
    let sixths = u16::from(hue) * 6;
    let (saturation, fraction) = (f32::from(saturation) / 255.0, f32::from(sixths % 255) / 255.0);
    let falling = f64::from(saturation * fraction);
    let rising = f64::from(saturation) * (1.0 - f64::from(fraction));
    truncate_double(f64::from(value) * (1.0 - if (sixths / 255) & 1 == 1 { falling } else { rising }) + 0.5)
}

multiversion! {
    /// Whole numbers give what Pillow's floats do, except next to a tie, where `middle_of` decides.
    avx512 fn to_rgb(first: &mut [u8], second: &mut [u8], third: &mut [u8]) {
        const BLOCK: usize = 128;
        let mut middles = [0u8; BLOCK];
        for start in (0..first.len()).step_by(BLOCK) {
            let count = BLOCK.min(first.len() - start);
            let (hues, saturations) = (&mut first[start..][..count], &mut second[start..][..count]);
            let (values, middles) = (&mut third[start..][..count], &mut middles[..count]);
            let mut is_close = 0u16;
            for at in 0..count {
                let (sixths, value) = (u16::from(hues[at]) * 6, u16::from(values[at]));
                let (sector, rest) = (sixths / 255, sixths % 255);
                let loss = u16::from(saturations[at]) * if sector & 1 == 1 { rest } else { 255 - rest };
                // value × (65025 − loss) / 65025, rounded, a digit of base 255 at a time so that it fits 16 bits.
                let (high, low) = ((65025 - loss) / 255, (65025 - loss) % 255);
                let fraction = value * low + 127;
                let scaled = value * high + fraction / 255 + 127;
                middles[at] = (scaled / 255) as u8;
                let past_tie = scaled % 255 * 255 + fraction % 255;
                is_close |= u16::from(past_tie < 4) | u16::from(past_tie > 65020);
            }
            if is_close != 0 {
                for at in 0..count {
                    middles[at] = middle_of(hues[at], saturations[at], values[at]);
                }
            }
            for at in 0..count {
                let (sector, middle, value) = ((u16::from(hues[at]) * 6 / 255) as u8, middles[at], values[at]);
                let low = ((u16::from(value) * u16::from(255 - saturations[at]) + 127) / 255) as u8;
                hues[at] = channel(sector + 1, low, middle, value);
                saturations[at] = channel(sector + 5, low, middle, value);
                values[at] = channel(sector + 3, low, middle, value);
            }
        }
    }
}

/// Each channel is at its peak in two sectors, and between its extremes in the two beside them.
#[inline(always)]
fn channel(since_peak: u8, low: u8, middle: u8, peak: u8) -> u8 {
    let since_peak = since_peak.min(since_peak.wrapping_sub(6));
    let pick = |chosen: bool, value: u8| value & u8::from(chosen).wrapping_neg();
    low.max(pick((since_peak == 2) | (since_peak == 5), middle)).max(pick(since_peak < 2, peak))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_agree_with_floats_on_every_colour() {
        for (hue, saturation) in (0..=255).flat_map(|hue| (0..=255).map(move |saturation| (hue, saturation))) {
            for value in 0..=255 {
                let mut pixel = [[hue], [saturation], [value]];
                let [red, green, blue] = &mut pixel;
                to_rgb(red, green, blue);
                pixel.sort_unstable();
                let low = truncate_double(f64::from(value) * (1.0 - f64::from(f32::from(saturation) / 255.0)) + 0.5);
                assert_eq!(pixel, [[low], [middle_of(hue, saturation, value)], [value]]);
            }
        }
    }
}
