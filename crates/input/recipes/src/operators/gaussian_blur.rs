//! torchvision's Gaussian blur of an 8-bit image: a float convolution over reflected edges, rounded to even.
//!
//! torch sums each pixel with one chain of fused multiply-adds, row by row. That takes `width × height` steps. Two
//! one-dimensional passes come within a known distance of it, so only the pixels that land that close to a rounding
//! boundary need the chain.

use stoker_kernels::cpu::truncate;
use stoker_kernels::image::Image;
use stoker_kernels::image::geometry::{Border, pad};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, Reach, gray_or_rgb};
use crate::shape::Shape;

/// The most that one float operation rounds a result below 256.
const ROUNDING: f64 = 1.0 / (1 << 17) as f64;

/// Weights of odd width and height, none negative, that sum to 1.
#[derive(Debug, Clone, PartialEq)]
pub struct GaussianBlur {
    width: usize,
    weights: Vec<f32>,
}

/// A kernel as the product of a column and a row, each without its negligible ends.
struct Separated {
    across: (usize, Vec<f32>),
    down: (usize, Vec<f32>),
    /// How far the two passes can be from the chain.
    error: f32,
}

impl GaussianBlur {
    /// `None` unless the row-major `weights` are as [`GaussianBlur`] requires.
    pub fn new(width: usize, weights: Vec<f32>) -> Option<Self> {
        let sum: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let odd = weights.len() % 2 == 1 && weights.len().is_multiple_of(width);
        (odd && weights.iter().all(|&weight| weight >= 0.0) && (sum - 1.0).abs() < 1e-4)
            .then_some(Self { width, weights })
    }

    /// How far it reaches across and down from its centre.
    fn reach(&self) -> (usize, usize) {
        (self.width / 2, self.weights.len() / self.width / 2)
    }

    /// Takes the weights as the bytes of floats.
    pub(super) fn from_bytes(width: usize, weights: &[u8]) -> Option<Self> {
        Self::new(width, weights.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect())
    }

    /// The unrounded sums at some `pixels` of a gray image.
    pub(super) fn sums(&self, image: &Image, pixels: &[usize]) -> Vec<f32> {
        chains(&self.surround(image), 0, self, pixels)
    }

    fn surround(&self, image: &Image) -> Image {
        let (across, down) = self.reach();
        pad(image, [across, down, across, down], Border::Reflect)
    }

    fn separate(&self) -> Separated {
        let rows = || self.weights.chunks(self.width);
        let significant = |weight: f32| if weight > 1e-7 { weight } else { 0.0 };
        let down: Vec<f32> = rows().map(|row| significant(row.iter().sum())).collect();
        let across: Vec<f32> = (0..self.width).map(|x| significant(rows().map(|row| row[x]).sum())).collect();
        let mut error = 0.0;
        for (row, &down) in rows().zip(&down) {
            for (&weight, &across) in row.iter().zip(&across) {
                let weight = f64::from(weight);
                // A step of the chain also can't round by more than it adds.
                error += 255.0 * (weight - f64::from(down) * f64::from(across)).abs() + ROUNDING.min(255.0 * weight);
            }
        }
        let trim = |weights: Vec<f32>| {
            let first = weights.iter().position(|&weight| weight > 0.0).unwrap_or(0);
            let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
            (first, weights[first..=last].to_vec())
        };
        let (across, down) = (trim(across), trim(down));
        error += ROUNDING * 2.0 * (across.1.len() + down.1.len() + 2) as f64;
        Separated { across, down, error: error as f32 }
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (width, weights) = parse(arguments)?;
    GaussianBlur::from_bytes(width, weights).map(Op::from)
}

impl Operator for GaussianBlur {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|input| self.reach().0 < input.width && self.reach().1 < input.height)
    }

    fn properties(&self) -> Properties {
        let (across, down) = self.reach();
        Properties { reach: Reach::Margin(across.max(down)), gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let (padded, separated, width) = (self.surround(&image), self.separate(), image.width());
        for (channel, plane) in image.planes_mut().enumerate() {
            let doubtful = estimate(&padded, channel, &separated, width, plane);
            for (index, sum) in doubtful.iter().zip(chains(&padded, channel, self, &doubtful)) {
                plane[*index] = truncate(sum.round_ties_even());
            }
        }
        image
    }
}

/// The floats that a loop takes at once: enough vectors that none waits for its own last sum.
const SPAN: usize = 64;

/// Sums taps that lie `step` apart, for every place in `out`, whose length is a multiple of [`SPAN`].
#[inline(always)]
fn weigh(source: &[f32], step: usize, weights: &[f32], out: &mut [f32]) {
    for (index, out) in out.as_chunks_mut::<SPAN>().0.iter_mut().enumerate() {
        let mut sums = [0.0; SPAN];
        for (tap, weight) in weights.iter().enumerate() {
            for (sum, value) in sums.iter_mut().zip(&source[index * SPAN + tap * step..][..SPAN]) {
                *sum += value * weight;
            }
        }
        *out = sums;
    }
}

multiversion! {
    /// Writes every pixel's estimate, and lists those that the chain might round the other way.
    avx512 fn estimate(padded: &Image, channel: usize, kernel: &Separated, width: usize, out: &mut [u8]) -> Vec<usize> {
        /// Adding this to a small number rounds it to a whole one, which is then in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let ((left, across), (top, down)) = (&kernel.across, &kernel.down);
        let stride = width.next_multiple_of(SPAN);
        let mut line = vec![0.0; stride + padded.width()];
        // The latest rows, blurred across. Each is kept twice, so that any run of them is contiguous.
        let mut ring = vec![0.0; 2 * down.len() * stride];
        let (mut sums, mut rounded, mut is_close) = (vec![0.0; stride], vec![0; stride], vec![0; stride]);
        let (mut doubtful, safe) = (Vec::new(), 0.5 - kernel.error);
        for row in 0..out.len() / width + down.len() - 1 {
            for (float, &value) in line.iter_mut().zip(padded.row(channel, top + row)) {
                *float = value.into();
            }
            let slot = row % down.len() * stride;
            weigh(&line[*left..], 1, across, &mut ring[slot..][..stride]);
            ring.copy_within(slot..slot + stride, slot + down.len() * stride);
            let Some(y) = (row + 1).checked_sub(down.len()) else { continue };
            weigh(&ring[slot + stride..], stride, down, &mut sums);
            for ((rounded, is_close), &sum) in rounded.iter_mut().zip(&mut is_close).zip(&sums) {
                *rounded = (sum + ROUNDER).to_bits() as u8;
                *is_close = u8::from((sum + ROUNDER - ROUNDER - sum).abs() >= safe);
            }
            out[y * width..][..width].copy_from_slice(&rounded[..width]);
            is_close[width..].fill(0);
            doubtful.extend(raised(&is_close).map(|x| y * width + x));
        }
        doubtful
    }
}

/// Where the few `flags` are that are 1 and not 0. Their number is a multiple of 16.
#[inline(always)]
fn raised(flags: &[u8]) -> impl Iterator<Item = usize> {
    let words = flags.as_chunks().0.iter().map(|&bytes| u128::from_le_bytes(bytes)).enumerate();
    words.filter(|&(_, word)| word != 0).flat_map(|(index, word)| {
        let rest = std::iter::successors(Some(word), |word| Some(word & (word - 1)).filter(|&rest| rest != 0));
        rest.map(move |word| 16 * index + word.trailing_zeros() as usize / 8)
    })
}

multiversion! {
    avx512 fn chains(padded: &Image, channel: usize, kernel: &GaussianBlur, pixels: &[usize]) -> Vec<f32> {
        // Each step waits for the one before, so many pixels go side by side.
        const LANES: usize = 32;
        let (stride, words) = (padded.width(), kernel.width.div_ceil(4));
        let (plane, width) = (padded.tail(channel, 0), stride + 1 - kernel.width);
        // Rows of zeros change no sum.
        let rows = Vec::from_iter(kernel.weights.chunks(kernel.width).enumerate().filter(|(_, row)| row.iter().any(|&it| it > 0.0)));
        // For each four taps, their bytes under each pixel.
        let mut windows = vec![[0u32; LANES]; rows.len() * words];
        let mut out = Vec::with_capacity(pixels.len());
        for group in pixels.chunks(LANES) {
            for (lane, pixel) in group.iter().enumerate().take(LANES) {
                let corner = pixel / width * stride + pixel % width;
                for ((y, _), windows) in rows.iter().zip(windows.chunks_exact_mut(words)) {
                    for (window, &bytes) in windows.iter_mut().zip(plane[corner + y * stride..].as_chunks().0) {
                        window[lane] = u32::from_le_bytes(bytes);
                    }
                }
            }
            let mut sums = [0.0f32; LANES];
            for ((_, weights), windows) in rows.iter().zip(windows.chunks_exact(words)) {
                for (x, &weight) in weights.iter().enumerate() {
                    for (sum, word) in sums.iter_mut().zip(&windows[x / 4]) {
                        *sum = ((word >> (x % 4 * 8) & 255) as i32 as f32).mul_add(weight, *sum);
                    }
                }
            }
            out.extend_from_slice(&sums[..group.len()]);
        }
        out
    }
}
