//! Both passes with `pmaddwd`. It multiplies 16-bit numbers, so each 22-bit weight is split in two, which is exact.

use std::arch::x86_64::*;

use super::weights::{HALF, PRECISION, Weights};
use crate::image::Image;
use crate::image::buffer::SLACK;

/// A weight is `high << LOW_BITS | low`.
const LOW_BITS: i32 = 11;

/// Sixteen weights.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct Split {
    high: [i16; 16],
    low: [i16; 16],
}

impl Split {
    #[inline(always)]
    fn set(&mut self, lane: usize, weight: i32) {
        self.high[lane] = (weight >> LOW_BITS) as i16;
        self.low[lane] = (weight & ((1 << LOW_BITS) - 1)) as i16;
    }

    #[inline(always)]
    fn vectors(&self) -> [__m256i; 2] {
        // SAFETY: both types are 64 bytes of integers.
        unsafe { std::mem::transmute(*self) }
    }
}

/// Eight sums, each kept as a high and a low part.
#[derive(Clone, Copy)]
struct Sums([__m256i; 2]);

impl Sums {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new() -> Self {
        Self([_mm256_setzero_si256(); 2])
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, pixels: __m256i, [high, low]: [__m256i; 2]) {
        self.0[0] = _mm256_add_epi32(self.0[0], _mm256_madd_epi16(pixels, high));
        self.0[1] = _mm256_add_epi32(self.0[1], _mm256_madd_epi16(pixels, low));
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn total(self) -> __m256i {
        _mm256_add_epi32(_mm256_slli_epi32::<LOW_BITS>(self.0[0]), self.0[1])
    }
}

/// Rounds four vectors of sums to bytes. Each lane of the result holds four bytes from that lane of each.
#[inline]
#[target_feature(enable = "avx2")]
fn pack([a, b, c, d]: [__m256i; 4]) -> __m256i {
    let round = |sums| _mm256_srai_epi32::<PRECISION>(_mm256_add_epi32(sums, _mm256_set1_epi32(HALF)));
    _mm256_packus_epi16(_mm256_packs_epi32(round(a), round(b)), _mm256_packs_epi32(round(c), round(d)))
}

#[target_feature(enable = "avx2")]
pub(super) fn down(image: &Image, weights: &Weights, out: &mut Image) {
    let (width, zero) = (image.width(), _mm256_setzero_si256());
    let mut pairs = Vec::new();
    for channel in 0..image.channels() {
        for y in 0..weights.len() {
            let (start, taps) = weights.of(y);
            pairs.clear();
            for (index, pair) in taps.chunks(2).enumerate() {
                let (upper, lower) = (pair[0], pair.get(1).copied().unwrap_or(0));
                let high = (lower >> LOW_BITS) << 16 | (upper >> LOW_BITS) & 0xFFFF;
                let low = (lower << 16 | upper & 0xFFFF) & (((1 << LOW_BITS) - 1) * 0x10001);
                let row = |offset: usize| image.tail(channel, start + 2 * index + offset).as_ptr();
                pairs.push((row(0), row(pair.len() - 1), high, low));
            }
            let to = out.tail_mut(channel, y).as_mut_ptr();
            for x in (0..width).step_by(32) {
                let mut sums = [Sums::new(); 4];
                for &(upper, lower, high, low) in &pairs {
                    // SAFETY: 32 bytes from within a row, which `SLACK` covers.
                    let (upper, lower) =
                        unsafe { (_mm256_loadu_si256(upper.add(x).cast()), _mm256_loadu_si256(lower.add(x).cast())) };
                    let weights = [_mm256_set1_epi32(high), _mm256_set1_epi32(low)];
                    let (left, right) = (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
                    sums[0].add(_mm256_unpacklo_epi8(left, zero), weights);
                    sums[1].add(_mm256_unpackhi_epi8(left, zero), weights);
                    sums[2].add(_mm256_unpacklo_epi8(right, zero), weights);
                    sums[3].add(_mm256_unpackhi_epi8(right, zero), weights);
                }
                let bytes = pack([sums[0].total(), sums[1].total(), sums[2].total(), sums[3].total()]);
                // SAFETY: as for the loads.
                unsafe { _mm256_storeu_si256(to.add(x).cast(), bytes) };
            }
        }
    }
}

/// Eight neighbouring outputs. Each half of them draws its next two taps from one 16-byte load.
struct Group {
    starts: [usize; 2],
    shuffle: [u8; 32],
}

#[target_feature(enable = "avx2")]
pub(super) fn across(image: &Image, weights: &Weights, out: &mut Image) {
    let count = weights.len();
    let steps = (0..count).map(|x| weights.of(x).1.len().div_ceil(2)).max().unwrap_or(0).max(1);
    let close = (0..count).step_by(4).all(|x| weights.of((x + 3).min(count - 1)).0 - weights.of(x).0 <= 14);
    if !close || 2 * steps + 16 > SLACK {
        return across_far_apart(image, weights, out);
    }
    let mut groups = Vec::new();
    let mut splits = vec![Split::default(); count.div_ceil(8) * steps];
    for (first, splits) in (0..count).step_by(8).zip(splits.chunks_exact_mut(steps)) {
        let starts = [first, (first + 4).min(count - 1)].map(|x| weights.of(x).0);
        let mut shuffle = [0x80; 32];
        for (lane, x) in (first..count).take(8).enumerate() {
            let (start, taps) = weights.of(x);
            let offset = (start - starts[lane / 4]) as u8;
            (shuffle[4 * lane], shuffle[4 * lane + 2]) = (offset, offset + 1);
            for (tap, &weight) in taps.iter().enumerate() {
                splits[tap / 2].set(2 * lane + tap % 2, weight);
            }
        }
        assert!(starts[0].max(starts[1]) <= image.width());
        groups.push(Group { starts, shuffle });
    }

    // Four rows share each load of weights. Their last store may run past the row, so it goes to a line apart.
    let stride = count.next_multiple_of(8);
    let mut lines = vec![0u8; 4 * stride];
    let (source, rows) = (image.tail(0, 0), image.height() * image.channels());
    for (index, to) in out.samples_mut().chunks_mut(4 * count).enumerate() {
        let from = [0, 1, 2, 3].map(|row| source[(4 * index + row).min(rows - 1) * image.width()..].as_ptr());
        for (number, (group, splits)) in groups.iter().zip(splits.chunks_exact(steps)).enumerate() {
            // SAFETY: the array has 32 bytes.
            let shuffle = unsafe { _mm256_loadu_si256(group.shuffle.as_ptr().cast()) };
            let mut sums = [Sums::new(); 4];
            for (step, split) in splits.iter().enumerate() {
                for (sums, row) in sums.iter_mut().zip(from) {
                    // SAFETY: the starts are within the row, and `SLACK` covers the steps and the load, as checked.
                    let bytes = unsafe {
                        let row = row.add(2 * step);
                        _mm256_loadu2_m128i(row.add(group.starts[1]).cast(), row.add(group.starts[0]).cast())
                    };
                    sums.add(_mm256_shuffle_epi8(bytes, shuffle), split.vectors());
                }
            }
            let bytes = pack([sums[0].total(), sums[1].total(), sums[2].total(), sums[3].total()]);
            let by_row = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            // SAFETY: both types are 32 bytes of integers.
            let by_row: [u64; 4] = unsafe { std::mem::transmute(by_row) };
            for (row, word) in by_row.into_iter().enumerate() {
                // SAFETY: there are `stride / 8` groups, and four lines of `stride`.
                unsafe { lines.as_mut_ptr().add(row * stride + number * 8).cast::<u64>().write_unaligned(word) };
            }
        }
        for (to, line) in to.chunks_exact_mut(count).zip(lines.chunks_exact(stride)) {
            to.copy_from_slice(&line[..count]);
        }
    }
}

/// For strong reductions: each output is a dot product, 16 taps at a time, over four rows at once.
#[target_feature(enable = "avx2")]
fn across_far_apart(image: &Image, weights: &Weights, out: &mut Image) {
    let count = weights.len();
    let mut splits = Vec::new();
    let mut outputs = Vec::with_capacity(count);
    for x in 0..count {
        let (start, taps) = weights.of(x);
        assert!(start + taps.len() <= image.width());
        let first = splits.len();
        for taps in taps.chunks(16) {
            let mut split = Split::default();
            taps.iter().enumerate().for_each(|(lane, &weight)| split.set(lane, weight));
            splits.push(split);
        }
        outputs.push((start, first..splits.len()));
    }
    let (source, rows) = (image.tail(0, 0), image.height() * image.channels());
    for (index, to) in out.samples_mut().chunks_mut(4 * count).enumerate() {
        let from = [0, 1, 2, 3].map(|row| source[(4 * index + row).min(rows - 1) * image.width()..].as_ptr());
        for (x, (start, range)) in outputs.iter().enumerate() {
            let mut sums = [Sums::new(); 4];
            for (step, split) in splits[range.clone()].iter().enumerate() {
                for (sums, row) in sums.iter_mut().zip(from) {
                    // SAFETY: 16 bytes from a tap within the row, which `SLACK` covers.
                    let bytes = unsafe { _mm_loadu_si128(row.add(start + 16 * step).cast()) };
                    sums.add(_mm256_cvtepu8_epi16(bytes), split.vectors());
                }
            }
            let upper = _mm256_hadd_epi32(sums[0].total(), sums[1].total());
            let halves = _mm256_hadd_epi32(upper, _mm256_hadd_epi32(sums[2].total(), sums[3].total()));
            let totals = _mm256_add_epi32(halves, _mm256_permute2x128_si256::<1>(halves, halves));
            let bytes = _mm256_cvtsi256_si32(pack([totals; 4])).to_le_bytes();
            to[x..].iter_mut().step_by(count).zip(bytes).for_each(|(out, byte)| *out = byte);
        }
    }
}
