//! The filters, and the fixed-point weights that they give each output pixel.

use std::f64::consts::PI;
use std::ops::Range;

/// The fraction bits of a weight.
pub(super) const PRECISION: i32 = 22;
/// What a sum starts from, so that it rounds.
pub(super) const HALF: i32 = 1 << (PRECISION - 1);

/// Pillow's filters, but for nearest, which is an affine transform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Filter {
    Box,
    Bilinear,
    Hamming,
    Bicubic,
    Lanczos,
    MagicKernelSharp2013,
    MagicKernelSharp2021,
}

impl Filter {
    fn support(self) -> f64 {
        match self {
            Self::Box => 0.5,
            Self::Bilinear | Self::Hamming => 1.0,
            Self::Bicubic => 2.0,
            Self::MagicKernelSharp2013 => 2.5,
            Self::Lanczos => 3.0,
            Self::MagicKernelSharp2021 => 4.5,
        }
    }

    #[inline(always)]
    fn at(self, offset: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
        let x = offset.abs();
        match self {
            Self::Box if offset > -0.5 && offset <= 0.5 => 1.0,
            Self::Bilinear => (1.0 - x).max(0.0),
            Self::Hamming if x == 0.0 => 1.0,
            Self::Hamming if x < 1.0 => sinc(x) * (f64::from(0.54f32) + f64::from(0.46f32) * (x * PI).cos()),
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Self::Lanczos if (-3.0..3.0).contains(&offset) => sinc(offset) * sinc(offset / 3.0),
            Self::MagicKernelSharp2013 if x < 0.5 => 17.0 / 16.0 - 1.75 * (x * x),
            Self::MagicKernelSharp2013 if x < 1.5 => (1.0 - x) * (1.75 - x),
            Self::MagicKernelSharp2013 if x < 2.5 => -0.125 * ((x - 2.5) * (x - 2.5)),
            Self::MagicKernelSharp2021 if x < 0.5 => 577.0 / 576.0 - 239.0 / 144.0 * (x * x),
            Self::MagicKernelSharp2021 if x < 1.5 => 35.0 / 36.0 * (x - 1.0) * (x - 239.0 / 140.0),
            Self::MagicKernelSharp2021 if x < 2.5 => 1.0 / 6.0 * (x - 2.0) * (65.0 / 24.0 - x),
            Self::MagicKernelSharp2021 if x < 3.5 => 1.0 / 36.0 * (x - 3.0) * (x - 3.75),
            Self::MagicKernelSharp2021 if x < 4.5 => -1.0 / 288.0 * ((x - 4.5) * (x - 4.5)),
            _ => 0.0,
        }
    }
}

/// A resize along one axis.
#[derive(Debug, Clone, PartialEq)]
pub struct Axis {
    filter: Filter,
    source_length: usize,
    span: (f32, f32),
    length: usize,
    /// The outputs that are wanted.
    window: Range<usize>,
    has_short_weights: bool,
    is_antialiased: bool,
}

impl Axis {
    /// Stretches `span` of `source_length` pixels over `length`. `None` if any is empty or `span` reaches outside.
    pub fn new(filter: Filter, source_length: usize, span: (f32, f32), length: usize) -> Option<Self> {
        let valid = length > 0 && 0.0 <= span.0 && span.0 < span.1 && f64::from(span.1) <= source_length as f64;
        let (window, has_short_weights, is_antialiased) = (0..length, false, true);
        valid.then_some(Self { filter, source_length, span, length, window, has_short_weights, is_antialiased })
    }

    /// The same, with weights rounded as torch rounds them for bytes: as finely as lets the largest fit in 16 bits.
    pub fn with_short_weights(self) -> Self {
        Self { has_short_weights: true, ..self }
    }

    /// The same, as torch does it without antialiasing: a bilinear or bicubic filter keeps its width when shrinking,
    /// and the edge pixels repeat. Its bicubic filter is also sharper than Pillow's.
    pub fn without_antialiasing(self) -> Self {
        Self { is_antialiased: false, ..self }
    }

    /// Whether a short weight lies so near halfway between two values that the last bits of its arithmetic decide.
    pub fn has_tie(&self) -> bool {
        let scale = self.scale();
        // Enlarging by such a fraction takes only exact arithmetic, until a division that rounds the same anywhere.
        if scale <= 1.0 && (scale * 4096.0).fract() == 0.0 {
            return false;
        }
        let (mut exact, mut all) = (Vec::new(), Vec::new());
        for index in 0..self.length {
            self.exact_weights(index, scale, &mut exact);
            all.extend_from_slice(&exact);
        }
        let unit = f64::from(1 << bits_for(all.iter().copied().fold(0.0, f64::max)));
        // The error of a position grows with the position, and a weight has about 16 bits.
        let error = (self.source_length + 16) as f64 * f64::EPSILON * f64::from(1 << 18);
        all.iter().map(|weight| (weight * unit).abs()).any(|size| (size - f64::from(size as i32) - 0.5).abs() < error)
    }

    /// How many pixels it makes.
    pub fn length(&self) -> usize {
        self.window.len()
    }

    pub(super) fn narrowed(&self, start: usize, length: usize) -> Self {
        assert!(start + length <= self.length());
        Self { window: self.window.start + start..self.window.start + start + length, ..*self }
    }

    fn is_identity(&self) -> bool {
        self.length == self.source_length && self.span == (0.0, self.length as f32)
    }

    fn scale(&self) -> f64 {
        f64::from(self.span.1 - self.span.0) / self.length as f64
    }

    /// An output's centre in the source, and the pixels under the filter there.
    #[inline(always)]
    fn footprint(&self, index: usize, scale: f64) -> (f64, Range<usize>) {
        let centre = f64::from(self.span.0) + (index as f64 + 0.5) * scale;
        let support = self.filter.support() * if self.is_antialiased { scale.max(1.0) } else { 1.0 };
        let bound = |position: f64| ((position + 0.5) as i32).clamp(0, self.source_length as i32) as usize;
        (centre, bound(centre - support)..bound(centre + support))
    }

    pub(super) fn reads(&self) -> Range<usize> {
        if self.is_identity() {
            return self.window.clone();
        }
        let footprint = |index| self.footprint(index, self.scale()).1;
        let start = footprint(self.window.start).start.min(self.source_length - 1);
        start..footprint(self.window.end - 1).end.max(start + 1)
    }

    /// `None` when there is nothing to do.
    pub(super) fn weights(&self) -> Option<Weights> {
        if self.is_identity() {
            return None;
        }
        let (scale, origin) = (self.scale(), self.reads().start);
        let mut weights = Weights { outputs: Vec::with_capacity(self.length()), values: Vec::new() };
        let mut exact = Vec::new();
        let bits = if self.has_short_weights { self.short_bits(scale, &mut exact) } else { PRECISION };
        for index in self.window.clone() {
            let (start, first) = (self.exact_weights(index, scale, &mut exact), weights.values.len());
            let fixed = |&weight: &f64| (weight * f64::from(1 << bits) + 0.5f64.copysign(weight)) as i32;
            weights.values.extend(exact.iter().map(|weight| fixed(weight) << (PRECISION - bits)));
            weights.outputs.push((start - origin, first..weights.values.len()));
        }
        Some(weights)
    }

    /// Puts one output's in `exact`, and gives the first pixel that they apply to.
    #[inline(always)]
    fn exact_weights(&self, index: usize, scale: f64, exact: &mut Vec<f64>) -> usize {
        let ((centre, taps), shrink) = (self.footprint(index, scale), 1.0 / scale.max(1.0));
        exact.clear();
        if !self.is_antialiased {
            self.repeating_weights(centre, &taps, exact);
            return taps.start;
        }
        exact.extend(taps.clone().map(|x| self.filter.at((f64::from(x as i32) - centre + 0.5) * shrink)));
        let sum: f64 = exact.iter().sum();
        if sum != 0.0 {
            exact.iter_mut().for_each(|weight| *weight /= sum);
        }
        taps.start
    }

    /// The weights without antialiasing. Those of pixels past an edge go to the pixel at the edge.
    fn repeating_weights(&self, centre: f64, taps: &Range<usize>, exact: &mut Vec<f64>) {
        let (support, position) = (self.filter.support(), centre - 0.5);
        exact.resize(taps.len(), 0.0);
        for tap in 0..2 * support as u8 {
            let pixel = position.floor() + f64::from(tap) + 1.0 - support;
            let x = (pixel - position).abs();
            exact[(pixel as usize).clamp(taps.start, taps.end - 1) - taps.start] += match self.filter {
                Filter::Bicubic if x < 1.0 => (1.25 * x - 2.25) * x * x + 1.0,
                Filter::Bicubic => ((-0.75 * x + 3.75) * x - 6.0) * x + 3.0,
                filter => filter.at(x),
            };
        }
    }

    fn short_bits(&self, scale: f64, exact: &mut Vec<f64>) -> i32 {
        let largest = (0..self.length).fold(0.0, |largest: f64, index| {
            self.exact_weights(index, scale, exact);
            exact.iter().copied().fold(largest, f64::max)
        });
        bits_for(largest)
    }
}

/// The most fraction bits with which the `largest` weight fits in 16.
fn bits_for(largest: f64) -> i32 {
    (0..PRECISION).find(|bits| 0.5 + largest * f64::from(2 << bits) >= 32768.0).unwrap_or(PRECISION)
}

/// For each output, its first source pixel and the weights from there on.
pub(super) struct Weights {
    outputs: Vec<(usize, Range<usize>)>,
    values: Vec<i32>,
}

impl Weights {
    pub fn len(&self) -> usize {
        self.outputs.len()
    }

    #[inline(always)]
    pub fn of(&self, output: usize) -> (usize, &[i32]) {
        let (start, values) = &self.outputs[output];
        (*start, &self.values[values.clone()])
    }
}
