//! Tables, gray, and Pillow's `ImageEnhance` blends.

use super::{Image, convolve};
use crate::cpu::{multiversion, truncate};

/// A new value for each value of each channel. A gray image uses the first.
pub type Table = [[u8; 256]; 3];

/// The table that applies `function` to every channel.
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

/// Repeats a gray image three times.
pub fn to_rgb(gray: &Image) -> Image {
    let mut image = Image::new(gray.width(), gray.height(), 3);
    image.planes_mut().for_each(|plane| plane.copy_from_slice(gray.samples()));
    image
}

/// Gives each channel of a colour image the values of the one that `order` names.
pub fn permute(image: &Image, order: [usize; 3]) -> Image {
    let mut out = Image::new(image.width(), image.height(), 3);
    out.planes_mut().zip(order).for_each(|(plane, channel)| plane.copy_from_slice(image.plane(channel)));
    out
}

/// Goes from `base` towards `value`, and beyond it if `factor` is over 1.
#[inline(always)]
pub fn blend(base: u8, value: u8, factor: f32) -> u8 {
    truncate(f32::from(base) + factor * (i32::from(value) - i32::from(base)) as f32)
}

multiversion! {
    fn blend_with_value(values: &mut [u8], base: u8, factor: f32) {
        for value in values {
            *value = blend(base, *value, factor);
        }
    }
}

multiversion! {
    fn blend_with_plane(values: &mut [u8], bases: &[u8], factor: f32) {
        for (value, &base) in values.iter_mut().zip(bases) {
            *value = blend(base, *value, factor);
        }
    }
}

multiversion! {
    fn mean(values: &[u8]) -> u8 {
        let part = |chunk: &[u8]| chunk.iter().map(|&value| u32::from(value)).sum::<u32>();
        let sum: u64 = values.chunks(1 << 20).map(|chunk| u64::from(part(chunk))).sum();
        (sum as f64 / values.len() as f64 + 0.5) as u8
    }
}

/// Blends with black.
pub fn brightness(image: &mut Image, factor: f32) {
    blend_with_value(image.samples_mut(), 0, factor);
}

/// Blends with the mean gray.
pub fn contrast(image: &mut Image, factor: f32) {
    let base = if image.channels() == 1 { mean(image.samples()) } else { mean(to_gray(image).samples()) };
    blend_with_value(image.samples_mut(), base, factor);
}

/// Blends with each pixel's gray.
pub fn saturation(image: &mut Image, factor: f32) {
    if image.channels() == 3 {
        let gray = to_gray(image);
        image.planes_mut().for_each(|plane| blend_with_plane(plane, gray.samples(), factor));
    }
}

/// Blends with a smoothed copy.
pub fn sharpness(image: &mut Image, factor: f32) {
    let weights = [1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0, 1.0].map(|weight: f32| weight / 13.0);
    let smooth = convolve::three_by_three(image, weights, 0.0);
    blend_with_plane(image.samples_mut(), smooth.samples(), factor);
}
