//! `cv2.resize` with two taps: weights of 11 bits, and sums that are shortened to 16 bits between the passes.

use crate::image::Image;
use crate::multiversion;

const ONE: f32 = 2048.0;
/// The outputs that one turn of the vector loop makes. Each four of them read one window of 16 bytes.
const BLOCK: usize = 16;
/// Those of the second pass.
const VECTOR: usize = 32;

/// The two inputs of one output, and their weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Taps {
    /// The lesser first.
    pub indexes: [usize; 2],
    weights: [i16; 2],
}

impl Taps {
    /// `INTER_NEAREST`, for output `index` of `length` from `source` inputs.
    pub fn nearest(index: usize, length: usize, source: usize) -> Self {
        let nearest = ((index as f64 * step(length, source)) as usize).min(source - 1);
        Self { indexes: [nearest; 2], weights: [ONE as i16, 0] }
    }

    /// `INTER_LINEAR`. Past the ends, columns have all their weight on one tap, and rows keep it divided.
    pub fn linear(index: usize, length: usize, source: usize, is_column: bool) -> Self {
        let position = ((index as f64 + 0.5) * step(length, source) - 0.5) as f32;
        // It is over -1, and `floor` would be a call.
        let (first, last) = (if position < 0.0 { -1 } else { position as isize }, source as isize - 1);
        let fraction = if is_column && !(0..last).contains(&first) { 0.0 } else { position - first as f32 };
        Self {
            indexes: [first, first + 1].map(|tap| tap.clamp(0, last) as usize),
            weights: [1.0 - fraction, fraction].map(|weight| super::warp::round(weight * ONE) as i16),
        }
    }

    /// Those whose sum in the first pass is the inputs times these whole numbers.
    pub fn whole(indexes: [usize; 2], factors: [i16; 2]) -> Self {
        Self { indexes, weights: factors.map(|factor| factor << 4) }
    }

    /// The same, in an image that starts at input `start`.
    pub fn after(self, start: usize) -> Self {
        Self { indexes: self.indexes.map(|index| index - start), ..self }
    }
}

fn step(length: usize, source: usize) -> f64 {
    1.0 / (length as f64 / source as f64)
}

/// Makes an image with a column and a row for each of these.
pub fn resize(image: &Image, columns: &[Taps], rows: &[Taps]) -> Image {
    let mut out = Image::new(columns.len(), rows.len(), image.channels());
    let across = Across::new(columns, image.width());
    for (channel, out) in out.planes_mut().enumerate() {
        resize_plane(&|y| image.row(channel, y), &across, rows, out);
    }
    out
}

/// The same for pixels whose `channels` lie side by side, in `out` too. `row` gives any row of the input.
pub fn resize_pixels<'a>(
    row: &dyn Fn(usize) -> &'a [u8],
    channels: usize,
    [columns, rows]: [&[Taps]; 2],
    out: &mut [u8],
) {
    let of_channel = |taps: &Taps, channel| Taps { indexes: taps.indexes.map(|x| x * channels + channel), ..*taps };
    let columns = Vec::from_iter(columns.iter().flat_map(|taps| (0..channels).map(move |it| of_channel(taps, it))));
    resize_plane(row, &Across::new(&columns, row(0).len()), rows, out);
}

fn resize_plane<'a>(row: &dyn Fn(usize) -> &'a [u8], across: &Across, rows: &[Taps], out: &mut [u8]) {
    let width = across.columns.len();
    // Neighbouring rows differ in parity, so that decides where each one's sums are kept.
    let (mut sums, mut held) = ([(); 2].map(|()| across.room()), [usize::MAX; 2]);
    for (taps, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
        for index in taps.indexes {
            if std::mem::replace(&mut held[index % 2], index) != index {
                across.apply(row(index), &mut sums[index % 2]);
            }
        }
        down(&sums[taps.indexes[0] % 2], &sums[taps.indexes[1] % 2], taps.weights, out);
    }
}

multiversion! {
    avx512 fn down(upper: &[i16], lower: &[i16], weights: [i16; 2], out: &mut [u8]) {
        #[inline(always)]
        fn span(upper: &[i16], lower: &[i16], weights: [i16; 2], out: &mut [u8]) {
            let high = |sum: i16, weight: i16| ((i32::from(sum) * i32::from(weight)) >> 16) as i16;
            for index in 0..out.len() {
                out[index] = ((high(upper[index], weights[0]) + high(lower[index], weights[1]) + 2) >> 2) as u8;
            }
        }
        let Some(last) = out.len().checked_sub(VECTOR) else { return span(upper, lower, weights, out) };
        // The last vector overlaps the one before it.
        for index in 0..out.len().div_ceil(VECTOR) {
            let start = last.min(index * VECTOR);
            span(&upper[start..][..VECTOR], &lower[start..][..VECTOR], weights, &mut out[start..][..VECTOR]);
        }
    }
}

/// The first pass.
pub struct Across<'a> {
    columns: &'a [Taps],
    /// None if four outputs may reach over more than a window.
    #[cfg(target_arch = "x86_64")]
    blocks: Option<Vec<avx2::Block>>,
}

impl<'a> Across<'a> {
    /// For rows of `length` bytes.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn new(columns: &'a [Taps], length: usize) -> Self {
        Self {
            columns,
            #[cfg(target_arch = "x86_64")]
            blocks: crate::cpu::avx2()
                .then(|| columns.chunks(BLOCK).map(|it| avx2::Block::new(it, length)).collect())
                .flatten(),
        }
    }

    /// Memory for the sums of a row.
    pub fn room(&self) -> Vec<i16> {
        vec![0; self.columns.len().next_multiple_of(BLOCK)]
    }

    /// `sums` is from [`room`](Self::room).
    pub fn apply(&self, row: &[u8], sums: &mut [i16]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(blocks) = &self.blocks {
            // SAFETY: there are blocks only with AVX2.
            return unsafe { avx2::across(row, blocks, sums) };
        }
        for (sum, Taps { indexes, weights }) in sums.iter_mut().zip(self.columns) {
            let [left, right] = [0, 1].map(|tap| i32::from(row[indexes[tap]]) * i32::from(weights[tap]));
            *sum = ((left + right) >> 4) as i16;
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{BLOCK, Taps};

    /// Two vectors of two windows each, in the order that packing them undoes.
    #[derive(Default)]
    pub struct Block {
        starts: [usize; 4],
        shuffles: [[[u16; 2]; 4]; 4],
        weights: [[[i16; 2]; 4]; 4],
    }

    impl Block {
        pub fn new(columns: &[Taps], length: usize) -> Option<Self> {
            let mut block = Self::default();
            for (four, window) in columns.chunks(4).zip([0, 2, 1, 3]) {
                let start = four.iter().map(|taps| taps.indexes[0]).fold(length.checked_sub(16)?, usize::min);
                if four.iter().any(|taps| taps.indexes[1] - start >= 16) {
                    return None;
                }
                block.starts[window] = start;
                for (place, taps) in four.iter().enumerate() {
                    block.shuffles[window][place] = taps.indexes.map(|index| 0x8000 | (index - start) as u16);
                    block.weights[window][place] = taps.weights;
                }
            }
            Some(block)
        }
    }

    #[target_feature(enable = "avx2")]
    pub fn across(row: &[u8], blocks: &[Block], sums: &mut [i16]) {
        for (block, sums) in blocks.iter().zip(sums.as_chunks_mut::<BLOCK>().0) {
            let half = |first: usize| {
                let (low, high) = (&row[block.starts[first]..][..16], &row[block.starts[first + 1]..][..16]);
                // SAFETY: each window has 16 bytes, and two windows' shuffles or weights have 32.
                unsafe {
                    let values = _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast());
                    let pairs =
                        _mm256_shuffle_epi8(values, _mm256_loadu_si256(block.shuffles[first..].as_ptr().cast()));
                    let weights = _mm256_loadu_si256(block.weights[first..].as_ptr().cast());
                    _mm256_srai_epi32::<4>(_mm256_madd_epi16(pairs, weights))
                }
            };
            // SAFETY: 16 sums have 32 bytes.
            unsafe { _mm256_storeu_si256(sums.as_mut_ptr().cast(), _mm256_packs_epi32(half(0), half(2))) };
        }
    }
}
