//! Reads an image at any positions, as `cv2.warpAffine`, `warpPerspective` and `remap` do.

use std::ops::Range;

use crate::image::geometry::Border;
use crate::image::interleave::merge;
use crate::image::{Image, Rect};
use crate::multiversion;

/// The positions that are read at once.
pub const SPAN: usize = 64;

/// Where some outputs read: their columns, and their rows.
pub type Positions = [[f32; SPAN]; 2];

/// To the nearest whole number, and to the even one in a tie, for magnitudes under 2²². Unlike `as`, this vectorizes.
#[inline(always)]
pub fn round(value: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

/// [`round`] for doubles, for magnitudes under 2³¹.
#[inline(always)]
pub fn round_double(value: f64) -> i32 {
    (value + 6_755_399_441_055_744.0).to_bits() as i32
}

/// How a value is made of those around a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sampling {
    /// The nearest one.
    Nearest,
    /// OpenCV 5's: across and then down, in fused steps, rounded to even.
    Linear,
    /// OpenCV 4's. Its positions are whole 32nds, so those steps are exact, and it rounds halves up.
    FixedLinear,
}

/// A part of an image and its border, with the channels side by side: one load then gives all of two neighbours.
pub struct Patch {
    /// One plane.
    pixels: Image,
    channels: usize,
    corner: [i32; 2],
    size: [i32; 2],
}

impl Patch {
    /// The `spans` of columns and rows, at least two of each, of an image of this `size` in one or three channels.
    /// `part` is the `region` of that image which they show.
    pub fn new(part: &Image, region: Rect, size: [usize; 2], spans: [Range<isize>; 2], border: Border) -> Self {
        let ([columns, rows], channels) = (spans, part.channels());
        let (width, height) = (columns.len(), rows.len());
        assert!(width >= 2 && height >= 2 && matches!(channels, 1 | 3) && width * height * channels < 1 << 31);
        let mut pixels = Image::new(width * channels, height, 1);
        let color = if let Border::Constant(color) = border { color } else { [0; 3] };
        let inside = columns.start.clamp(0, size[0] as isize)..columns.end.clamp(0, size[0] as isize);
        let margins: Vec<_> = (columns.clone().enumerate().filter(|(_, x)| !inside.contains(x)))
            .filter_map(|(place, x)| Some((place, border.source(x, size[0])? - region.x)))
            .collect();
        let plain: Vec<_> = color[..channels].repeat(width);
        let before = (inside.start - columns.start).clamp(0, width as isize) as usize * channels;
        let after = before + inside.len() * channels;
        for (place, y) in rows.clone().enumerate() {
            let out = pixels.row_mut(0, place);
            let Some(y) = border.source(y, size[1]).filter(|_| !inside.is_empty() || !margins.is_empty()) else {
                out.copy_from_slice(&plain);
                continue;
            };
            let planes = [0, 1, 2].map(|channel| part.row(channel % channels, y - region.y));
            if !inside.is_empty() {
                let planes = planes.map(|row| &row[inside.start as usize - region.x..]);
                merge(&planes[..channels], &mut out[before..after]);
            }
            if margins.is_empty() {
                out[..before].copy_from_slice(&plain[..before]);
                out[after..].copy_from_slice(&plain[after..]);
            }
            for (channel, row) in planes[..channels].iter().enumerate() {
                margins.iter().for_each(|&(place, x)| out[place * channels + channel] = row[x]);
            }
        }
        let corner = [columns.start as i32, rows.start as i32];
        Self { pixels, channels, corner, size: [width as i32, height as i32] }
    }

    /// Makes an image of `width` by `height`. `locate` is given the first column of a span and its row. A position
    /// outside the patch reads its edge.
    pub fn read(
        &self,
        (width, height): (usize, usize),
        sampling: Sampling,
        locate: &mut dyn FnMut(usize, usize, &mut Positions),
    ) -> Image {
        let mut out = Image::new(width, height, self.channels);
        let (mut positions, mut values) = ([[0.0; SPAN]; 2], [[0; SPAN]; 3]);
        for y in 0..height {
            for x in (0..width).step_by(SPAN) {
                locate(x, y, &mut positions);
                match sampling {
                    Sampling::Nearest => nearest(self, &positions, &mut values),
                    Sampling::Linear => linear(self, &positions, 0.0, &mut values),
                    Sampling::FixedLinear => linear(self, &positions, 1.0 / 2048.0, &mut values),
                }
                for (channel, values) in values[..self.channels].iter().enumerate() {
                    match out.row_mut(channel, y)[x..].first_chunk_mut() {
                        Some(whole) => *whole = *values,
                        None => out.row_mut(channel, y)[x..].copy_from_slice(&values[..width - x]),
                    }
                }
            }
        }
        out
    }

    /// The offset of a pixel, or of the nearest one that has `room` more columns and rows after it.
    #[inline(always)]
    fn offset(&self, x: i32, y: i32, room: i32) -> u32 {
        let column = x.wrapping_sub(self.corner[0]).min(self.size[0] - 1 - room).max(0);
        let row = y.wrapping_sub(self.corner[1]).min(self.size[1] - 1 - room).max(0);
        (row.wrapping_mul(self.size[0]).wrapping_add(column)).wrapping_mul(self.channels as i32) as u32
    }

    /// # Safety
    /// `offset` is within the pixels. The image's slack holds whatever of the word comes after them.
    #[inline(always)]
    unsafe fn word<T: Copy>(start: *const u8, offset: usize) -> T {
        // SAFETY: the caller's.
        unsafe { start.add(offset).cast::<T>().read_unaligned() }
    }
}

multiversion! {
    avx512 fn nearest(patch: &Patch, positions: &Positions, values: &mut [[u8; SPAN]; 3]) {
        let (start, mut offsets, mut words) = (patch.pixels.tail(0, 0).as_ptr(), [0; SPAN], [0; SPAN]);
        for (index, offset) in offsets.iter_mut().enumerate() {
            *offset = patch.offset(round(positions[0][index]), round(positions[1][index]), 0);
        }
        for (word, &offset) in words.iter_mut().zip(std::hint::black_box(&offsets)) {
            // SAFETY: it is a pixel's offset.
            *word = u32::from_le(unsafe { Patch::word(start, offset as usize) });
        }
        for (channel, values) in values[..patch.channels].iter_mut().enumerate() {
            values.iter_mut().zip(&words).for_each(|(value, word)| *value = (word >> (8 * channel)) as u8);
        }
    }
}

multiversion! {
    avx512 fn linear(patch: &Patch, positions: &Positions, bias: f32, values: &mut [[u8; SPAN]; 3]) {
        let (start, stride) = (patch.pixels.tail(0, 0).as_ptr(), patch.pixels.width());
        let (mut offsets, mut across, mut down) = ([0; SPAN], [0.0; SPAN], [0.0; SPAN]);
        for (index, offset) in offsets.iter_mut().enumerate() {
            let (x, y) = (positions[0][index], positions[1][index]);
            let (left, top) = (x.floor(), y.floor());
            (across[index], down[index]) = (x - left, y - top);
            *offset = patch.offset(round(left), round(top), 1);
        }
        // Each row's two neighbours. The loads are kept apart from the vector code, as gathers are slower.
        let mut pairs = [[0; SPAN]; 2];
        for (index, &offset) in std::hint::black_box(&offsets).iter().enumerate() {
            for (row, pairs) in pairs.iter_mut().enumerate() {
                // SAFETY: it is the offset of a pixel that has another below it.
                pairs[index] = u64::from_le(unsafe { Patch::word(start, offset as usize + row * stride) });
            }
        }
        let (pairs, mut corners) = (std::hint::black_box(&pairs), [[0; SPAN]; 4]);
        for index in 0..SPAN {
            for row in 0..2 {
                corners[2 * row][index] = pairs[row][index] as u32;
                corners[2 * row + 1][index] = (pairs[row][index] >> (8 * patch.channels)) as u32;
            }
        }
        for (channel, values) in values[..patch.channels].iter_mut().enumerate() {
            for (index, value) in values.iter_mut().enumerate() {
                let corner = |which: usize| ((corners[which][index] >> (8 * channel)) & 255) as i32 as f32;
                let upper = across[index].mul_add(corner(1) - corner(0), corner(0));
                let lower = across[index].mul_add(corner(3) - corner(2), corner(2));
                *value = round(down[index].mul_add(lower - upper, upper) + bias) as u8;
            }
        }
    }
}
