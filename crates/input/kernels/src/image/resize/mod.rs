//! Pillow's antialiased resize: one pass across and one down, each rounded to 8 bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod weights;

use std::cell::RefCell;
use std::rc::Rc;

use super::{Image, MAX_PIXELS, Rect};
pub use weights::{Axis, Filter};
use weights::{HALF, PRECISION, Weights};

/// A resize, or a window of one.
#[derive(Debug, Clone, PartialEq)]
pub struct Resampling {
    /// What happens to each row.
    pub across: Axis,
    /// What happens to each column.
    pub down: Axis,
    /// The order of the passes, which shows in the last bit and depends on Pillow's version.
    pub down_first: bool,
}

impl Resampling {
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

    /// Whether the image between its passes is small enough to hold.
    pub fn fits(&self) -> bool {
        let reads = self.reads();
        reads.width.max(self.across.length()).saturating_mul(reads.height.max(self.down.length())) <= MAX_PIXELS
    }

    /// Resizes `image`, which is the part of the source that it [reads](Self::reads).
    pub fn apply(&self, image: &Image) -> Image {
        let source = self.reads();
        assert_eq!((image.width(), image.height()), (source.width, source.height));
        match (shared_weights(&self.across), shared_weights(&self.down)) {
            (None, None) => image.clone(),
            (Some(across), None) => pass_across(image, &across),
            (None, Some(down)) => pass_down(image, &down),
            (Some(across), Some(down)) if self.down_first => pass_across(&pass_down(image, &down), &across),
            (Some(across), Some(down)) => pass_down(&pass_across(image, &across), &down),
        }
    }
}

/// Many images have the same few sizes, so each thread keeps the latest weights.
fn shared_weights(axis: &Axis) -> Option<Rc<Weights>> {
    const KEPT: usize = 16;
    /// In pixels of its source and of its output.
    const LONGEST_KEPT: usize = 8192;
    thread_local!(static RECENT: RefCell<Vec<(Axis, Rc<Weights>)>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        let known = match recent.iter().position(|known| known.0 == *axis) {
            Some(index) => recent.remove(index),
            None => (axis.clone(), Rc::new(axis.weights()?)),
        };
        let weights = Rc::clone(&known.1);
        if axis.reads().len().max(axis.length()) <= LONGEST_KEPT {
            recent.insert(0, known);
            recent.truncate(KEPT);
        }
        Some(weights)
    })
}

fn round(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

fn pass_across(image: &Image, weights: &Weights) -> Image {
    let mut out = Image::new(weights.len(), image.height(), image.channels());
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::avx2() {
        // SAFETY: the instructions of each are present.
        unsafe {
            if !crate::cpu::avx512() || avx512::across(image, weights, &mut out).is_none() {
                avx2::across(image, weights, &mut out);
            }
        }
        return out;
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: NEON is present.
    if crate::cpu::neon() && unsafe { neon::across(image, weights, &mut out) }.is_some() {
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
        // SAFETY: the instructions of each are present.
        unsafe {
            if !crate::cpu::avx512() || avx512::down(image, weights, &mut out).is_none() {
                avx2::down(image, weights, &mut out);
            }
        }
        return out;
    }
    #[cfg(target_arch = "aarch64")]
    if crate::cpu::neon() {
        // SAFETY: NEON is present.
        unsafe { neon::down(image, weights, &mut out) };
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
