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

/// A kernel as the product of a column and a row. Each is symmetric, and is given from its centre outwards, without its
/// negligible ends.
struct Separated {
    across: Vec<f32>,
    down: Vec<f32>,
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
        let (rows, (left, top)) = (|| self.weights.chunks(self.width), self.reach());
        let outwards = |weights: &mut dyn Iterator<Item = f32>| {
            Vec::from_iter(weights.enumerate().take_while(|&(at, weight)| at == 0 || weight > 1e-7).map(|it| it.1))
        };
        let down = outwards(&mut rows().skip(top).map(|row| row.iter().sum()));
        let across = outwards(&mut (left..self.width).map(|x| rows().map(|row| row[x]).sum()));
        let at = |weights: &[f32], distance: usize| f64::from(weights.get(distance).copied().unwrap_or(0.0));
        let (mut error, mut most) = (0.0, 0.0);
        for (y, row) in rows().enumerate() {
            for (x, weight) in row.iter().map(|&weight| f64::from(weight)).enumerate() {
                error += 255.0 * (weight - at(&down, y.abs_diff(top)) * at(&across, x.abs_diff(left))).abs();
                // A step of the chain rounds by at most half of the sum's last place, and by no more than it adds.
                most += 255.1 * weight;
                error += (f64::from_bits(f64::to_bits(most) >> 52 << 52) / f64::from(1 << 24)).min(255.0 * weight);
            }
        }
        // Each pass rounds once for each weight as it adds. Its products together round as two more such steps, and so
        // do the second pass's sums of two taps.
        error += ROUNDING * (across.len() + down.len() + 8) as f64;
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

multiversion! {
    /// Writes every pixel's estimate, and lists those that the chain might round the other way.
    avx512 fn estimate(padded: &Image, channel: usize, kernel: &Separated, width: usize, out: &mut [u8]) -> Vec<usize> {
        /// Adding this to a small number rounds it to a whole one, which is then in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let (height, stride, reach) = (out.len() / width, padded.width(), kernel.across.len() - 1);
        let corner = (padded.height() - height) / 2 * stride + (stride - width) / 2 - reach;
        let (plane, length) = (padded.tail(channel, 0), width.next_multiple_of(SPAN));
        let (mut line, mut sums) = (vec![0.0; length + 2 * reach + SPAN], vec![0.0f32; length]);
        let (mut rounded, mut is_close) = (vec![0; length], vec![0; length]);
        let (mut doubtful, safe) = (Vec::new(), 0.5 - kernel.error);
        for y in 0..height {
            for (index, out) in line.as_chunks_mut().0[..(width + 2 * reach).div_ceil(SPAN)].iter_mut().enumerate() {
                let centre = corner + y * stride + index * SPAN;
                let pair = |a: u8, b: u8| (i32::from(a) + i32::from(b)) as f32;
                *out = weigh(plane, centre, stride, &kernel.down, pair);
            }
            for (index, out) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                *out = weigh(&line, reach + index * SPAN, 1, &kernel.across, |a, b| a + b);
            }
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

/// Filters the values from `centre` on, with taps that lie `step` apart. `pair` adds two that have the same weight.
#[inline(always)]
fn weigh<T: Copy>(
    source: &[T],
    centre: usize,
    step: usize,
    weights: &[f32],
    pair: impl Fn(T, T) -> f32,
) -> [f32; SPAN] {
    let mut sums = [0.0; SPAN];
    for (tap, &weight) in weights.iter().enumerate() {
        let weight = if tap == 0 { weight / 2.0 } else { weight };
        let (before, after) = (&source[centre - tap * step..][..SPAN], &source[centre + tap * step..][..SPAN]);
        for lane in 0..SPAN {
            sums[lane] += pair(before[lane], after[lane]) * weight;
        }
    }
    sums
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
        let (plane, stride) = (padded.tail(channel, 0), padded.width());
        let width = stride + 1 - kernel.width;
        // Each step waits for the one before, so the pixels go side by side, in whole vectors.
        let mut corners = Vec::from_iter(pixels.iter().map(|pixel| (pixel / width * stride + pixel % width) as u32));
        corners.resize(pixels.len().next_multiple_of(16), 0);
        let (mut sums, mut words) = (vec![0.0f32; corners.len()], vec![0u64; corners.len()]);
        let last = corners.iter().copied().max().unwrap_or(0) as usize;
        for (y, row) in kernel.weights.chunks(kernel.width).enumerate() {
            // A weight of 0 changes no sum.
            for (index, some) in row.chunks(8).enumerate().filter(|(_, some)| some.iter().any(|&it| it > 0.0)) {
                let source = &plane[y * stride + 8 * index..][..last + 8];
                for (word, &corner) in words.iter_mut().zip(&corners) {
                    // SAFETY: no corner is past the last, after which the slice has 8 bytes.
                    *word = u64::from_le(unsafe { source.as_ptr().add(corner as usize).cast::<u64>().read_unaligned() });
                }
                let weights: [f32; 8] = std::array::from_fn(|tap| some.get(tap).copied().unwrap_or(0.0));
                for (sum, &word) in sums.iter_mut().zip(&words) {
                    let mut running = *sum;
                    for (tap, &weight) in weights.iter().enumerate() {
                        let value = (word >> (tap / 4 * 32)) as u32 >> (tap % 4 * 8) & 255;
                        running = (value as i32 as f32).mul_add(weight, running);
                    }
                    *sum = running;
                }
            }
        }
        sums.truncate(pixels.len());
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_rounds_as_the_chain_does() {
        let mut random = fastrand::Rng::with_seed(0);
        for (side, sigma, darkest) in
            [(23, 2.0, 0), (23, 1.9, 240), (23, 0.9, 200), (23, 0.1, 0), (9, 5.0, 250), (1, 1.0, 0)]
        {
            let line = Vec::from_iter((0..side).map(|at| (-0.5 * ((at - side / 2) as f32 / sigma).powi(2)).exp()));
            let sum: f32 = line.iter().sum();
            let weights = line.iter().flat_map(|down| line.iter().map(move |across| down / sum * (across / sum)));
            let (blur, mut image) =
                (GaussianBlur::new(side as usize, weights.collect()).unwrap(), Image::new(301, 200, 1));
            image.samples_mut().fill_with(|| random.u8(darkest..));
            let sums = blur.sums(&image, &Vec::from_iter(0..image.area()));
            let (output, region) = (Shape::of(&image), image.bounds());
            let blurred = blur.compute(image, &Call { others: &[], inputs: &[output], output, region });
            assert!(sums.iter().map(|sum| sum.round_ties_even() as u8).eq(blurred.samples().iter().copied()));
        }
    }
}
