//! Tables, gray, and Pillow's `ImageEnhance` blends.

use super::Image;
use crate::cpu::{self, truncate};
use crate::multiversion;

/// Larger factors and weights are left to Pillow, whose sums may then overflow.
pub const MAX_FACTOR: f32 = 1e6;

/// A new value for each value of each channel. A gray image uses the first.
pub type Table = [[u8; 256]; 3];

/// The table that applies `function` to every channel.
#[inline]
pub fn table_of(function: impl Fn(u8) -> u8) -> Table {
    [std::array::from_fn(|value| function(value as u8)); 3]
}

/// Replaces every value.
pub fn look_up(image: &mut Image, table: &Table) {
    image.planes_mut().zip(table).for_each(|(plane, table)| super::look_up::replace(plane, table));
}

/// ITU-R 601 luma, as Pillow rounds it.
pub fn to_gray(image: &Image) -> Image {
    mix_gray(image, [19595, 38470, 7471], 32768)
}

multiversion! {
    /// Weighs the first three planes in 16-bit fixed point, and adds `bias` before it drops the fraction.
    avx512 pub fn mix_gray(image: &Image, weights: [u16; 3], bias: u16) -> Image {
        let mut gray = Image::new(image.width(), image.height(), 1);
        let rgb = image.plane(0).iter().zip(image.plane(1)).zip(image.plane(2));
        // Each weight is taken a byte at a time, so that the sums fit 16 bits.
        let (high, low) = (weights.map(|weight| weight >> 8), weights.map(|weight| weight & 255));
        for (out, ((&red, &green), &blue)) in gray.samples_mut().iter_mut().zip(rgb) {
            let [red, green, blue] = [red, green, blue].map(u16::from);
            let (a, b, c) = (red * low[0], green * low[1], blue * low[2]);
            let carry = ((a & 255) + (b & 255) + (c & 255) + (bias & 255)) >> 8;
            let rest = (a >> 8) + (b >> 8) + (c >> 8) + (bias >> 8) + carry;
            *out = ((red * high[0] + green * high[1] + blue * high[2] + rest) >> 8) as u8;
        }
        gray
    }
}

/// Goes from `base` towards `value`, and beyond it if `factor` is over 1.
#[inline(always)]
pub fn blend(base: u8, value: u8, factor: f32) -> u8 {
    truncate(f32::from(base) + factor * (i32::from(value) - i32::from(base)) as f32)
}

multiversion! {
    /// [Blends](blend) each value with one base.
    pub fn blend_with_value(values: &mut [u8], base: u8, factor: f32) {
        if values.len() > 1024 && (cpu::avx512() || cpu::neon()) {
            return super::look_up::replace(values, &std::array::from_fn(|value| blend(base, value as u8, factor)));
        }
        for value in values {
            *value = blend(base, *value, factor);
        }
    }
}

multiversion! {
    /// [Blends](blend) each value with its own base.
    avx512 pub fn blend_with_plane(values: &mut [u8], bases: &[u8], factor: f32) {
        for (value, &base) in values.iter_mut().zip(bases) {
            *value = blend(base, *value, factor);
        }
    }
}
