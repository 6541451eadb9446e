//! Both passes with `vpdpbusd`, which sums four products of bytes. Each weight is three signed digits, which is exact.

use std::arch::x86_64::*;

use super::weights::{HALF, PRECISION, Weights};
use crate::image::Image;
use crate::image::buffer::SLACK;

/// Three digits hold a little under twice a whole weight. No filter comes near that.
const LARGEST_WEIGHT: i32 = 0x7F_7F7F;

/// The digits of up to four weights, lowest first. Each word has that digit of them all.
#[inline]
#[target_feature(enable = "avx512bw,avx512vl")]
fn digits(weights: &[i32]) -> Option<[i32; 3]> {
    // SAFETY: the mask keeps the load within the slice.
    let weights = unsafe { _mm_maskz_loadu_epi32((1 << weights.len().min(4)) - 1, weights.as_ptr()) };
    let offset = _mm_set1_epi32(0x80_8080);
    let by_digit = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let digits = _mm_shuffle_epi8(_mm_xor_si128(_mm_add_epi32(weights, offset), offset), by_digit);
    let fits = _mm_cmpgt_epi32_mask(_mm_abs_epi32(weights), _mm_set1_epi32(LARGEST_WEIGHT)) == 0;
    fits.then(|| [_mm_cvtsi128_si32(digits), _mm_extract_epi32::<1>(digits), _mm_extract_epi32::<2>(digits)])
}

/// Four vectors of sums, each kept digit by digit.
struct Sums([[__m512i; 3]; 4]);

impl Sums {
    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn new() -> Self {
        Self([[_mm512_set1_epi32(HALF), _mm512_setzero_si512(), _mm512_setzero_si512()]; 4])
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vnni")]
    fn add(&mut self, pixels: [__m512i; 4], digits: [__m512i; 3]) {
        for (sums, pixels) in self.0.iter_mut().zip(pixels) {
            for (sum, digit) in sums.iter_mut().zip(digits) {
                *sum = _mm512_dpbusd_epi32(*sum, pixels, digit);
            }
        }
    }

    /// Each lane of the result holds four bytes from that lane of each vector.
    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn bytes(self) -> __m512i {
        let total = |index: usize| {
            let [low, middle, high] = self.0[index];
            let upper = _mm512_add_epi32(_mm512_slli_epi32::<8>(middle), _mm512_slli_epi32::<16>(high));
            _mm512_srai_epi32::<{ PRECISION as u32 }>(_mm512_add_epi32(low, upper))
        };
        _mm512_packus_epi16(_mm512_packs_epi32(total(0), total(1)), _mm512_packs_epi32(total(2), total(3)))
    }
}

/// `None`, with `out` unfinished, if a weight is too large.
#[target_feature(enable = "avx512bw,avx512vl,avx512vnni")]
pub(super) fn down(image: &Image, weights: &Weights, out: &mut Image) -> Option<()> {
    let (width, source) = (image.width(), image.tail(0, 0).as_ptr());
    // For each four taps: where their rows start in a plane, and their digits.
    let (mut steps, mut ends) = (Vec::with_capacity(2 * weights.len()), Vec::with_capacity(weights.len()));
    for y in 0..weights.len() {
        let (start, taps) = weights.of(y);
        assert!(start + taps.len() <= image.height());
        for (first, taps) in (start..).step_by(4).zip(taps.chunks(4)) {
            let row = |tap: usize| (first + tap.min(taps.len() - 1)) * width;
            steps.push(([row(0), row(1), row(2), row(3)], digits(taps)?));
        }
        ends.push(steps.len());
    }
    for channel in 0..image.channels() {
        let (plane, mut begin) = (source.wrapping_add(channel * image.area()), 0);
        for (y, &end) in ends.iter().enumerate() {
            let (to, steps) = (out.tail_mut(channel, y).as_mut_ptr(), &steps[std::mem::replace(&mut begin, end)..end]);
            for x in (0..width.div_ceil(64)).map(|index| 64 * index) {
                let mut sums = Sums::new();
                for (rows, digits) in steps {
                    // SAFETY: 64 bytes from within a row, which `SLACK` covers.
                    let load = |tap: usize| unsafe { _mm512_loadu_si512(plane.add(rows[tap] + x).cast()) };
                    let pairs = |a, b| (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
                    let ((a, b), (c, d)) = (pairs(load(0), load(1)), pairs(load(2), load(3)));
                    let (first, second) = (_mm512_unpacklo_epi16(a, c), _mm512_unpackhi_epi16(a, c));
                    let (third, fourth) = (_mm512_unpacklo_epi16(b, d), _mm512_unpackhi_epi16(b, d));
                    let splat = |digit: usize| _mm512_set1_epi32(digits[digit]);
                    sums.add([first, second, third, fourth], [splat(0), splat(1), splat(2)]);
                }
                // SAFETY: as for the loads.
                unsafe { _mm512_storeu_si512(to.add(x).cast(), sums.bytes()) };
            }
        }
    }
    Some(())
}

/// A word for each of sixteen neighbouring outputs.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Words([i32; 16]);

impl Words {
    #[inline(always)]
    fn vector(&self) -> __m512i {
        // SAFETY: both types are 64 bytes of integers.
        unsafe { std::mem::transmute(*self) }
    }
}

/// Sixteen outputs draw their next four taps from one or two loads. `None`, with `out` unfinished, if they lie too far
/// apart for that, or a weight is too large.
#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vnni")]
pub(super) fn across(image: &Image, weights: &Weights, out: &mut Image) -> Option<()> {
    let count = weights.len();
    let steps = (0..count).map(|x| weights.of(x).1.len().div_ceil(4)).max()?.max(1);
    let spread = (0..count).step_by(16).map(|x| weights.of((x + 15).min(count - 1)).0 - weights.of(x).0).max()?;
    if spread + 4 > 128 || 4 * steps + 128 > SLACK {
        return None;
    }
    let mut groups = vec![(0, Words::default()); count.div_ceil(16)];
    let mut all_digits = vec![[Words::default(); 3]; groups.len() * steps];
    for x in 0..count {
        let ((start, taps), (first, shuffle)) = (weights.of(x), &mut groups[x / 16]);
        assert!(start <= image.width());
        *first = if x % 16 == 0 { start } else { *first };
        shuffle.0[x % 16] = (start - *first) as i32 * 0x0101_0101 + 0x0302_0100;
        for (words, taps) in all_digits[x / 16 * steps..].iter_mut().zip(taps.chunks(4)) {
            words.iter_mut().zip(digits(taps)?).for_each(|(words, digit)| words.0[x % 16] = digit);
        }
    }

    // Four rows share each load of weights.
    let (source, rows) = (image.tail(0, 0), image.height() * image.channels());
    let by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let target = out.tail_mut(0, 0).as_mut_ptr();
    for top in (0..rows).step_by(4) {
        let row = |offset: usize| (top + offset).min(rows - 1);
        let from = |offset: usize| source.as_ptr().wrapping_add(row(offset) * image.width());
        let to = |offset: usize| target.wrapping_add(row(offset) * count);
        let (from, to) = ([from(0), from(1), from(2), from(3)], [to(0), to(1), to(2), to(3)]);
        // The processor does not foresee these loads, which go backwards.
        for offset in (0..(4 * image.width()).div_ceil(64)).take(64) {
            _mm_prefetch::<_MM_HINT_T0>(from[0].wrapping_add(4 * image.width() + 64 * offset).cast());
        }
        // A store that runs past its row lands on the start of later ones, so those are written afterwards.
        for (number, (first, shuffle)) in groups.iter().enumerate().rev() {
            let (mut sums, shuffle) = (Sums::new(), shuffle.vector());
            for (step, [low, middle, high]) in all_digits[number * steps..][..steps].iter().enumerate() {
                // SAFETY: `first` is within the row, and `SLACK` covers the steps and both loads, as checked.
                let load = |row: usize, at| unsafe { _mm512_loadu_si512(from[row].add(first + 4 * step + at).cast()) };
                let digits = [low.vector(), middle.vector(), high.vector()];
                if spread + 4 <= 64 {
                    let taps = |row| _mm512_permutexvar_epi8(shuffle, load(row, 0));
                    sums.add([taps(0), taps(1), taps(2), taps(3)], digits);
                } else {
                    let taps = |row| _mm512_permutex2var_epi8(load(row, 0), shuffle, load(row, 64));
                    sums.add([taps(0), taps(1), taps(2), taps(3)], digits);
                }
            }
            let bytes = _mm512_permutexvar_epi32(by_row, sums.bytes());
            // SAFETY: 16 bytes from within a row, which `SLACK` covers.
            let store = |row: usize, bytes| unsafe { _mm_storeu_si128(to[row].add(16 * number).cast(), bytes) };
            store(0, _mm512_castsi512_si128(bytes));
            store(1, _mm512_extracti32x4_epi32::<1>(bytes));
            store(2, _mm512_extracti32x4_epi32::<2>(bytes));
            store(3, _mm512_extracti32x4_epi32::<3>(bytes));
        }
    }
    Some(())
}
