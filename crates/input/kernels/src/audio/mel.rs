//! Triangular filters on the mel scale. Each touches a few bins, so only those are stored.

use crate::multiversion;

/// How hertz map to mels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Logarithmic throughout.
    Htk,
    /// Linear below 1 kHz.
    Slaney,
}

impl Scale {
    fn mels(self, hertz: f64) -> f64 {
        match self {
            Self::Htk => 2595.0 * (1.0 + hertz / 700.0).log10(),
            Self::Slaney if hertz < 1000.0 => hertz * 0.015,
            Self::Slaney => 15.0 + 27.0 * (hertz / 1000.0).log(6.4),
        }
    }

    fn hertz(self, mels: f64) -> f64 {
        match self {
            Self::Htk => 700.0 * (10f64.powf(mels / 2595.0) - 1.0),
            Self::Slaney if mels < 15.0 => mels / 0.015,
            Self::Slaney => 1000.0 * 6.4f64.powf((mels - 15.0) / 27.0),
        }
    }
}

/// For each filter, the bins that it touches and their weights.
pub struct Filters(Vec<Vec<(usize, f32)>>);

impl Filters {
    /// `count` filters over `band`, for `bins` that reach up to `highest` hertz. With `equal_area`, as Slaney's are.
    pub fn new(count: usize, band: (f64, f64), bins: usize, highest: f64, scale: Scale, equal_area: bool) -> Self {
        let (low, high) = (scale.mels(band.0), scale.mels(band.1));
        let corner = |index: usize| scale.hertz(low + (high - low) * index as f64 / (count + 1) as f64);
        let filter = |index: usize| {
            let [left, peak, right] = [index, index + 1, index + 2].map(corner);
            let height = if equal_area { 2.0 / (right - left) } else { 1.0 };
            let weight = |bin: usize| {
                let hertz = highest * bin as f64 / (bins - 1).max(1) as f64;
                (bin, (height * ((hertz - left) / (peak - left)).min((right - hertz) / (right - peak))) as f32)
            };
            (0..bins).map(weight).filter(|&(_, weight)| weight > 0.0).collect()
        };
        Self((0..count).map(filter).collect())
    }
}

multiversion! {
    /// Both `spectrogram` and `out` are rows of `frames`.
    pub fn apply(filters: &Filters, spectrogram: &[f32], frames: usize, out: &mut [f32]) {
        for (filter, out) in filters.0.iter().zip(out.chunks_exact_mut(frames)) {
            out.fill(0.0);
            for &(bin, weight) in filter {
                for (out, value) in out.iter_mut().zip(&spectrogram[bin * frames..][..frames]) {
                    *out += weight * value;
                }
            }
        }
    }
}
