//! Tables, gray, and Pillow's `ImageEnhance` blends.

use super::Image;
use crate::cpu::truncate;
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
    for (plane, table) in image.planes_mut().zip(table) {
        let (words, rest) = plane.as_chunks_mut::<8>();
        for word in words {
            *word = word.map(|value| table[usize::from(value)]);
        }
        for value in rest {
            *value = table[usize::from(*value)];
        }
    }
}

multiversion! {
    /// ITU-R 601 luma, in 16-bit fixed point.
    pub fn to_gray(image: &Image) -> Image {
        let mut gray = Image::new(image.width(), image.height(), 1);
        let rgb = image.plane(0).iter().zip(image.plane(1)).zip(image.plane(2));
        for (out, ((&red, &green), &blue)) in gray.samples_mut().iter_mut().zip(rgb) {
            *out = ((u32::from(red) * 19595 + u32::from(green) * 38470 + u32::from(blue) * 7471 + 32768) >> 16) as u8;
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
        for value in values {
            *value = blend(base, *value, factor);
        }
    }
}

multiversion! {
    /// [Blends](blend) each value with its own base.
    pub fn blend_with_plane(values: &mut [u8], bases: &[u8], factor: f32) {
        for (value, &base) in values.iter_mut().zip(bases) {
            *value = blend(base, *value, factor);
        }
    }
}
