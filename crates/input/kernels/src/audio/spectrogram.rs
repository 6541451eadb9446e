//! The short-time Fourier transform, with a periodic Hann window.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::num_complex::Complex;
use realfft::{RealFftPlanner, RealToComplex};

/// Frames are transposed this many at a time, so that each write fills a cache line.
const TILE: usize = 16;

/// A transform of one size.
pub struct Stft {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    hop: usize,
}

impl Stft {
    /// The window of `window_length` is centred in `size`. If `normalized`, its energy is 1.
    pub fn new(size: usize, window_length: usize, hop: usize, normalized: bool) -> Self {
        assert!((1..=size).contains(&window_length) && hop > 0);
        let hann = |at: usize| {
            if window_length == 1 { 1.0 } else { 0.5 - 0.5 * (TAU * at as f64 / window_length as f64).cos() }
        };
        let energy: f64 = if normalized { (0..window_length).map(|at| hann(at).powi(2)).sum() } else { 1.0 };
        let mut window = vec![0.0; size];
        for (at, weight) in window[(size - window_length) / 2..][..window_length].iter_mut().enumerate() {
            *weight = (hann(at) / energy.sqrt()) as f32;
        }
        Self { fft: RealFftPlanner::new().plan_fft_forward(size), window, hop }
    }

    /// The frequencies that it gives.
    pub fn bins(&self) -> usize {
        self.window.len() / 2 + 1
    }

    /// How many frames it makes of `length` samples, unless they are too few.
    pub fn frames(&self, length: usize) -> Option<usize> {
        Some(length.checked_sub(self.window.len())? / self.hop + 1)
    }

    /// Fills `out`, a row of frames for each bin, with what `finish` makes of each real and imaginary part.
    pub fn run<T>(&self, samples: &[f32], out: &mut [T], finish: impl Fn(f32, f32) -> T) {
        let (bins, frames) = (self.bins(), out.len() / self.bins());
        let (mut input, mut scratch) = (self.fft.make_input_vec(), self.fft.make_scratch_vec());
        let mut tile = vec![Complex::default(); TILE * bins];
        for first in (0..frames).step_by(TILE) {
            let count = TILE.min(frames - first);
            for (frame, spectrum) in (first..first + count).zip(tile.chunks_exact_mut(bins)) {
                for ((input, sample), weight) in input.iter_mut().zip(&samples[frame * self.hop..]).zip(&self.window) {
                    *input = sample * weight;
                }
                self.fft.process_with_scratch(&mut input, spectrum, &mut scratch).expect("buffers of its own sizes");
            }
            for (bin, row) in out.chunks_exact_mut(frames).enumerate() {
                for (out, spectrum) in row[first..first + count].iter_mut().zip(tile.chunks_exact(bins)) {
                    *out = finish(spectrum[bin].re, spectrum[bin].im);
                }
            }
        }
    }
}
