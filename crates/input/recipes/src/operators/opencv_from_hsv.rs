//! OpenCV's `cvtColor` from 8-bit HSV to colour.
//!
//! Its vector code truncates, and the scalar code that finishes each row rounds. So a pixel's colour depends on its
//! column, and on how wide the vectors are that OpenCV has chosen for this CPU.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// `COLOR_HSV2BGR` or `COLOR_HSV2RGB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FromHsv {
    /// Whether the output is BGR.
    pub blue_first: bool,
    /// The pixels that OpenCV's vector code takes at a time, or 0 if it rounds them all.
    pub lanes: usize,
    /// Whether OpenCV was compiled to fuse a multiplication with a subtraction.
    pub fuses: bool,
}

/// Takes the fields, in their order.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(blue_first, lanes, fuses)| FromHsv { blue_first, lanes, fuses }.into())
}

impl Operator for FromHsv {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|input| input.channels == 3)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        let (width, area) = (image.width(), image.area());
        let tail = call.output.width.checked_div(self.lanes).unwrap_or(0) * self.lanes;
        let truncated = tail.saturating_sub(call.region.x).min(width);
        // Rows that are alike from end to end are converted as one.
        let (length, truncated) = match truncated {
            0 => (area, 0),
            _ if truncated == width => (area, area),
            _ => (width, truncated),
        };
        let [hues, saturations, values] = image.rgb_mut();
        for start in (0..area).step_by(length) {
            for (span, rounds) in [(start..start + truncated, false), (start + truncated..start + length, true)] {
                convert(&mut hues[span.clone()], &mut saturations[span.clone()], &mut values[span], self, rounds);
            }
        }
        image
    }
}

/// `value` is from 0 to 255.5.
#[inline(always)]
fn whole(value: f32, rounds: bool) -> u8 {
    let value = if rounds { value + 8_388_608.0 - 8_388_608.0 } else { value };
    // SAFETY: the callers' values are products of bytes and of factors from 0 to 1, so they are small and not NaN.
    unsafe { value.to_int_unchecked::<i32>() as u8 }
}

/// The sixth of the circle, and the lowest, the middle and the highest of the three channels.
#[inline(always)]
fn levels(hue: u8, saturation: u8, value: u8, fuses: bool, rounds: bool) -> [u8; 4] {
    let (saturation, value) = (f32::from(saturation) * (1.0 / 255.0), f32::from(value) * (1.0 / 255.0));
    let sixths = f32::from(hue) * (6.0 / 180.0);
    // SAFETY: it is from 0 to 9.
    let sector = unsafe { sixths.to_int_unchecked::<i32>() };
    let fraction = sixths - sector as f32;
    let loss = if sector & 1 == 1 { fraction } else { 1.0 - fraction };
    let kept = if fuses { saturation.mul_add(-loss, 1.0) } else { 1.0 - saturation * loss };
    let [low, middle, high] = [value * (1.0 - saturation), value * kept, value].map(|it| whole(it * 255.0, rounds));
    [sector as u8, low, middle, high]
}

/// Each channel is at its peak in two sectors, and between its extremes in the two beside them.
#[inline(always)]
fn channel(since_peak: u8, low: u8, middle: u8, high: u8) -> u8 {
    let since_peak = since_peak.min(since_peak.wrapping_sub(6)).min(since_peak.wrapping_sub(12));
    let between = if (since_peak == 2) | (since_peak == 5) { middle } else { low };
    if since_peak < 2 { high } else { between }
}

multiversion! {
    avx512 fn convert(first: &mut [u8], second: &mut [u8], third: &mut [u8], operator: &FromHsv, rounds: bool) {
        let fuses = operator.fuses;
        let (before, after) = if operator.blue_first { (3, 1) } else { (1, 3) };
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            let [sector, low, middle, high] = levels(*first, *second, *third, fuses, rounds);
            *first = channel(sector + before, low, middle, high);
            *second = channel(sector + 5, low, middle, high);
            *third = channel(sector + after, low, middle, high);
        }
    }
}
