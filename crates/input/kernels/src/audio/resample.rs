//! torchaudio's windowed-sinc resampler. It convolves with every tap of every phase; this skips those that are zero.

use std::f64::consts::PI;

use crate::multiversion;

const LANES: usize = 8;
const MOST_WEIGHTS: usize = 1 << 24;

/// The shape of the low-pass filter.
#[derive(Debug, Clone, Copy)]
pub struct Lowpass {
    /// Zero crossings on each side.
    pub width: f64,
    /// The cut-off, as a share of the lower rate's limit.
    pub rolloff: f64,
    /// For a Kaiser window, in place of Hann's.
    pub beta: Option<f64>,
}

/// The weights for one pair of rates.
pub struct Resampler {
    /// The rates in lowest terms.
    from: usize,
    to: usize,
    taps: usize,
    reach: usize,
    weights: Vec<f32>,
}

/// The modified Bessel function of order zero.
fn bessel(x: f64) -> f64 {
    let terms = (1..200).scan(1.0, |term, k| {
        *term *= (x / (2.0 * f64::from(k))).powi(2);
        Some(*term)
    });
    1.0 + terms.take_while(|&term| term > 1e-20).sum::<f64>()
}

impl Lowpass {
    fn at(self, crossings: f64) -> f64 {
        let share = crossings / self.width;
        let window = match self.beta {
            _ if share.abs() >= 1.0 => 0.0,
            None => (share * PI / 2.0).cos().powi(2),
            Some(beta) => bessel(beta * (1.0 - share * share).sqrt()) / bessel(beta),
        };
        if crossings == 0.0 { window } else { window * (crossings * PI).sin() / (crossings * PI) }
    }
}

impl Resampler {
    /// `None` if the rates, which are positive, would need too large a table.
    pub fn new(from: u32, to: u32, lowpass: Lowpass) -> Option<Self> {
        let common = std::iter::successors(Some((from, to)), |&(a, b)| (b > 0).then(|| (b, a % b))).last()?.0;
        let (from, to) = ((from / common) as usize, (to / common) as usize);
        let scale = from.min(to) as f64 * lowpass.rolloff / from as f64;
        let reach = (lowpass.width / scale).ceil().min(MOST_WEIGHTS as f64) as usize;
        let taps = (2 * reach + 1).next_multiple_of(LANES);
        let weight = |index: usize| {
            let fraction = (index / taps * from % to) as f64 / to as f64;
            (lowpass.at(((index % taps) as f64 - reach as f64 - fraction) * scale) * scale) as f32
        };
        (taps * to <= MOST_WEIGHTS).then(|| Self {
            from,
            to,
            taps,
            reach,
            weights: (0..taps * to).map(weight).collect(),
        })
    }

    /// How many samples it makes of `length`.
    pub fn length(&self, length: usize) -> usize {
        (length * self.to).div_ceil(self.from)
    }

    /// Fills `out`, which has the [length](Self::length) for `samples`.
    pub fn run(&self, samples: &[f32], out: &mut [f32]) {
        if self.from == self.to {
            return out.copy_from_slice(samples);
        }
        convolve(self, samples, out);
    }
}

multiversion! {
    fn convolve(resampler: &Resampler, samples: &[f32], out: &mut [f32]) {
        let &Resampler { from, to, taps, reach, .. } = resampler;
        let (stride, remainder) = (from / to, from % to);
        let (mut centre, mut rest, mut edge) = (0usize, 0, vec![0.0; taps]);
        for (out, weights) in out.iter_mut().zip(resampler.weights.chunks_exact(taps).cycle()) {
            let window = match centre.checked_sub(reach).and_then(|start| samples.get(start..start + taps)) {
                Some(window) => window,
                None => {
                    for (tap, value) in edge.iter_mut().enumerate() {
                        *value = samples.get((centre + tap).wrapping_sub(reach)).copied().unwrap_or(0.0);
                    }
                    &edge
                }
            };
            let mut sums = [0.0f32; LANES];
            for (values, weights) in window.as_chunks::<LANES>().0.iter().zip(weights.as_chunks::<LANES>().0) {
                for lane in 0..LANES {
                    sums[lane] += values[lane] * weights[lane];
                }
            }
            // Left to itself, the compiler would split the loop above to suit this sum.
            let [a, b, c, d, e, f, g, h] = std::hint::black_box(sums);
            *out = ((a + e) + (c + g)) + ((b + f) + (d + h));
            (centre, rest) = (centre + stride, rest + remainder);
            if rest >= to {
                (centre, rest) = (centre + 1, rest - to);
            }
        }
    }
}
