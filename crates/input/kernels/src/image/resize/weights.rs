//! The filters, and the fixed-point weights that they give each output pixel.

use std::f64::consts::PI;
use std::ops::Range;

use crate::multiversion;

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
    fn apply(self, offsets: &mut [f64]) {
        for offset in offsets {
            *offset = self.at(*offset);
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
        let all = exact_weights(self, 0..self.length).values;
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

    /// An output's centre in the source, the first pixel under the filter there, and the one after the last.
    #[inline(always)]
    fn footprint(&self, index: usize, scale: f64) -> (f64, [f64; 2]) {
        let centre = f64::from(self.span.0) + (f64::from(index as i32) + 0.5) * scale;
        let support = self.filter.support() * if self.is_antialiased { scale.max(1.0) } else { 1.0 };
        let bound = |position: f64| f64::from(whole(position + 0.5).max(0).min(self.source_length as i32));
        (centre, [bound(centre - support), bound(centre + support)])
    }

    pub(super) fn reads(&self) -> Range<usize> {
        if self.is_identity() {
            return self.window.clone();
        }
        let footprint = |index| self.footprint(index, self.scale()).1.map(|bound| bound as usize);
        let start = footprint(self.window.start)[0].min(self.source_length - 1);
        start..footprint(self.window.end - 1)[1].max(start + 1)
    }

    /// `None` when there is nothing to do.
    pub(super) fn weights(&self) -> Option<Weights> {
        if self.is_identity() {
            return None;
        }
        let exact = exact_weights(self, self.window.clone());
        let largest = |exact: &Exact| exact.values.iter().copied().fold(0.0, f64::max);
        let bits = match self.has_short_weights {
            true if self.length() == self.length => bits_for(largest(&exact)),
            true => bits_for(largest(&exact_weights(self, 0..self.length))),
            false => PRECISION,
        };
        let (origin, taps) = (self.reads().start, exact.values.len() / self.length());
        let mut values = vec![0; exact.values.len()];
        for (tap, fixed) in fixed_point(&exact.values, bits).chunks_exact(self.length()).enumerate() {
            values.chunks_exact_mut(taps).zip(fixed).for_each(|(output, &weight)| output[tap] = weight);
        }
        let outputs = exact.spans.iter().map(|&[start, end]| (start as u32 - origin as u32, (end - start) as u32));
        Some(Weights { outputs: outputs.collect(), taps, values })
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
}

/// The weights of some outputs, before they are rounded.
struct Exact {
    /// For each output, its first pixel and the one after its last.
    spans: Vec<[f64; 2]>,
    /// Every output's first weight, then every output's second, and so on. Those past an output's end are 0.
    values: Vec<f64>,
}

multiversion! {
    /// Each loop goes across the outputs, so that it vectorizes.
    avx512 fn exact_weights(axis: &Axis, outputs: Range<usize>) -> Exact {
        let (scale, count) = (axis.scale(), outputs.len());
        let (mut centres, mut spans) = (vec![0.0; count], vec![[0.0; 2]; count]);
        let mut taps = 1;
        for (index, (centre, span)) in centres.iter_mut().zip(&mut spans).enumerate() {
            (*centre, *span) = axis.footprint(outputs.start + index, scale);
            taps = taps.max(whole(span[1] - span[0]));
        }
        let mut values = vec![0.0; taps as usize * count];
        if !axis.is_antialiased {
            let mut exact = Vec::new();
            for (index, (&centre, &[start, end])) in centres.iter().zip(&spans).enumerate() {
                exact.clear();
                axis.repeating_weights(centre, &(start as usize..end as usize), &mut exact);
                values[index..].iter_mut().step_by(count).zip(&exact).for_each(|(value, &weight)| *value = weight);
            }
            return Exact { spans, values };
        }
        let (shrink, mut sums) = (1.0 / scale.max(1.0), vec![0.0; count]);
        for (tap, values) in (0..taps).map(f64::from).zip(values.chunks_exact_mut(count)) {
            for ((value, centre), &[start, end]) in values.iter_mut().zip(&centres).zip(&spans) {
                // Every filter is 0 that far out.
                *value = if start + tap < end { (start + tap - centre + 0.5) * shrink } else { 9.0 };
            }
            match axis.filter {
                Filter::Bilinear => Filter::Bilinear.apply(values),
                Filter::Bicubic => Filter::Bicubic.apply(values),
                other => other.apply(values),
            }
            sums.iter_mut().zip(&*values).for_each(|(sum, value)| *sum += value);
        }
        for values in values.chunks_exact_mut(count) {
            values.iter_mut().zip(&sums).for_each(|(value, &sum)| *value /= if sum == 0.0 { 1.0 } else { sum });
        }
        Exact { spans, values }
    }
}

multiversion! {
    /// Rounds to so many fraction `bits`, and gives [`PRECISION`] of them.
    avx512 fn fixed_point(weights: &[f64], bits: i32) -> Vec<i32> {
        let (mut fixed, unit) = (vec![0; weights.len()], f64::from(1 << bits));
        for (fixed, &weight) in fixed.iter_mut().zip(weights) {
            *fixed = whole(weight * unit + 0.5f64.copysign(weight)) << (PRECISION - bits);
        }
        fixed
    }
}

/// What `as` gives, in a form that vectorizes.
#[inline(always)]
fn whole(value: f64) -> i32 {
    let value = if value > i32::MIN.into() { value } else { i32::MIN.into() };
    let value = if value < i32::MAX.into() { value } else { i32::MAX.into() };
    // SAFETY: the comparisons leave a number in range.
    unsafe { value.to_int_unchecked() }
}

/// The most fraction bits with which the `largest` weight fits in 16.
fn bits_for(largest: f64) -> i32 {
    (0..PRECISION).find(|bits| 0.5 + largest * f64::from(2 << bits) >= 32768.0).unwrap_or(PRECISION)
}

/// For each output, its first source pixel and the weights from there on.
pub(super) struct Weights {
    /// The first pixel, and how many weights it has.
    outputs: Vec<(u32, u32)>,
    /// The room that each has in `values`.
    taps: usize,
    values: Vec<i32>,
}

impl Weights {
    pub fn len(&self) -> usize {
        self.outputs.len()
    }

    #[inline(always)]
    pub fn of(&self, output: usize) -> (usize, &[i32]) {
        let (start, count) = self.outputs[output];
        (start as usize, &self.values[output * self.taps..][..count as usize])
    }
}
