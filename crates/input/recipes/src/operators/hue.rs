//! torchvision's hue shift: through Pillow's 8-bit HSV and back, so even a shift of 0 changes some pixels.

use std::sync::LazyLock;

use stoker_kernels::cpu::{truncate, truncate_double};
use stoker_kernels::image::{Image, look_up};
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

/// Where a colour's sector starts, in sixths of a circle, and the channels ahead of its largest and behind that.
#[inline(always)]
fn sector_of([red, green, blue]: [u8; 3], value: u8) -> (u8, u8, u8) {
    if red == value {
        (0, blue, green)
    } else if green == value {
        (2, red, blue)
    } else {
        (4, green, red)
    }
}

/// Pillow's arithmetic for the hue.
fn hue_of(color @ [red, green, blue]: [u8; 3]) -> u8 {
    let value = red.max(green).max(blue);
    let (range, (sector, ahead, behind)) = (value - red.min(green).min(blue), sector_of(color, value));
    let distance = |channel: u8| f64::from(f32::from(value - channel) / f32::from(range.max(1)));
    let sixths = (f64::from(sector) + distance(ahead) - distance(behind)) as f32;
    let turns = f64::from(sixths) / 6.0 + 1.0;
    truncate_double(f64::from((if turns >= 1.0 { turns - 1.0 } else { turns }) as f32) * 255.0)
}

/// For a hue that is exactly a whole number, how far short of it Pillow's floats fall. That depends only on the
/// number, so it is found from the colours whose channels span 85.
static SHORTFALL: LazyLock<[u8; 256]> = LazyLock::new(|| {
    std::array::from_fn(|hue| {
        let level = |peak: usize| (170 - ((2 * hue + 765 - peak) % 510).abs_diff(255).clamp(85, 170)) as u8;
        (hue as u8 % 255).wrapping_sub(hue_of([0, 170, 340].map(level)))
    })
});

multiversion! {
    avx512 fn to_hsv(first: &mut [u8], second: &mut [u8], third: &mut [u8], shift: u8) {
        let mut exact = [0u8; 2048];
        for start in (0..first.len()).step_by(exact.len()) {
            let count = exact.len().min(first.len() - start);
            let (first, second) = (&mut first[start..][..count], &mut second[start..][..count]);
            let (third, exact) = (&mut third[start..][..count], &mut exact[..count]);
            for at in 0..count {
                let color @ [red, green, blue] = [first[at], second[at], third[at]];
                let value = red.max(green).max(blue);
                let (range, (sector, ahead, behind)) = (value - red.min(green).min(blue), sector_of(color, value));
                let steps = i16::from(sector) * i16::from(range) + i16::from(behind) - i16::from(ahead);
                let steps = if steps < 0 { steps + 6 * i16::from(range) } else { steps };
                // A quotient of such small numbers rounds to a whole number only if it is one.
                let hue = f32::from(steps) * 42.5 / f32::from(range.max(1));
                first[at] = truncate(hue);
                exact[at] = if f32::from(first[at]) == hue { first[at] } else { 0 };
                second[at] = truncate(f32::from(range) * 255.0 / f32::from(value.max(1)));
                third[at] = value;
            }
            look_up::replace(exact, &SHORTFALL);
            first.iter_mut().zip(exact).for_each(|(hue, short)| *hue = hue.wrapping_sub(*short).wrapping_add(shift));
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
    fn one_division_gives_the_hue_of_every_colour() {
        for red in 0..=255 {
            let colors = Vec::from_iter((0..=u16::MAX).map(|rest| [red, (rest >> 8) as u8, rest as u8]));
            let [mut first, mut second, mut third] = [0, 1, 2].map(|at| Vec::from_iter(colors.iter().map(|it| it[at])));
            to_hsv(&mut first, &mut second, &mut third, 0);
            assert!(first.into_iter().eq(colors.into_iter().map(hue_of)));
        }
    }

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
