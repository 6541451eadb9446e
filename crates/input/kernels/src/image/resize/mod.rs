//! Pillow's antialiased resize: one pass across and one down, each rounded to 8 bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod weights;

use super::{Image, Rect};
pub use weights::{Axis, Filter};
use weights::{PRECISION, Weights};

/// A resize, or a window of one.
#[derive(Debug, Clone, PartialEq)]
pub struct Resize {
    /// What happens to each row.
    pub across: Axis,
    /// What happens to each column.
    pub down: Axis,
    /// The order of the passes, which shows in the last bit and depends on Pillow's version.
    pub down_first: bool,
}

impl Resize {
    /// The same, but making only `window` of its output.
    pub fn narrowed(&self, window: Rect) -> Self {
        Self {
            across: self.across.narrowed(window.x, window.width),
            down: self.down.narrowed(window.y, window.height),
            down_first: self.down_first,
        }
    }

    /// The part of its original source that it reads, and must be given.
    pub fn reads(&self) -> Rect {
        let (across, down) = (self.across.reads(), self.down.reads());
        Rect { x: across.start, y: down.start, width: across.len(), height: down.len() }
    }
}

/// Resizes `image`, which is the part of the source that `resize` [reads](Resize::reads).
pub fn resize(image: &Image, resize: &Resize) -> Image {
    let source = resize.reads();
    assert_eq!((image.width(), image.height()), (source.width, source.height));
    let (across, down) = (resize.across.weights(), resize.down.weights());
    match (across, down) {
        (None, None) => image.clone(),
        (Some(across), None) => pass_across(image, &across),
        (None, Some(down)) => pass_down(image, &down),
        (Some(across), Some(down)) if resize.down_first => pass_across(&pass_down(image, &down), &across),
        (Some(across), Some(down)) => pass_down(&pass_across(image, &across), &down),
    }
}

const HALF: i32 = 1 << (PRECISION - 1);

fn round(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

fn pass_across(image: &Image, weights: &Weights) -> Image {
    let mut out = Image::new(weights.len(), image.height(), image.channels());
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::avx2() {
        // SAFETY: AVX2 is present.
        unsafe { avx2::across(image, weights, &mut out) };
        return out;
    }
    let rows = out.samples_mut().chunks_exact_mut(weights.len());
    for (from, to) in image.samples().chunks_exact(image.width()).zip(rows) {
        for (x, out) in to.iter_mut().enumerate() {
            let (start, taps) = weights.of(x);
            let terms = taps.iter().zip(&from[start..]);
            *out =
                round(terms.fold(HALF, |sum, (&weight, &value)| sum.wrapping_add(weight.wrapping_mul(value.into()))));
        }
    }
    out
}

fn pass_down(image: &Image, weights: &Weights) -> Image {
    let mut out = Image::new(image.width(), weights.len(), image.channels());
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::avx2() {
        // SAFETY: AVX2 is present.
        unsafe { avx2::down(image, weights, &mut out) };
        return out;
    }
    let mut sums = vec![0; image.width()];
    for channel in 0..image.channels() {
        for y in 0..weights.len() {
            let (start, taps) = weights.of(y);
            sums.fill(HALF);
            for (tap, &weight) in taps.iter().enumerate() {
                for (sum, &value) in sums.iter_mut().zip(image.row(channel, start + tap)) {
                    *sum = sum.wrapping_add(weight.wrapping_mul(value.into()));
                }
            }
            out.row_mut(channel, y).iter_mut().zip(&sums).for_each(|(out, &sum)| *out = round(sum));
        }
    }
    out
}
