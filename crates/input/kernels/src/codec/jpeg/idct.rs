//! The inverse DCT: Loeffler, Ligtenberg and Moschytz's, with the 13-bit constants and rounding of libjpeg's default.

/// A block's 64 coefficients, and padding that ends in a spare place.
pub(super) const PLACES: usize = 72;

/// No 16-bit step can overflow while the magnitudes in each column sum to at most this, and every real block's do.
const COLUMN_LIMIT: u16 = 2950;

/// The even half's weights for inputs 2 and 6.
const EVEN: [[i16; 2]; 2] = [[10703, 4433], [4433, -10704]];
/// The odd half's weights for inputs 1, 3, 5 and 7.
const ODD: [[i16; 4]; 4] =
    [[11363, 9633, 6437, 2260], [9633, -2259, -11362, -6436], [6437, -11362, 2261, 9633], [2260, -6436, 9633, -11363]];

/// The coefficients of a row of blocks.
pub(super) struct BlockRow(Vec<[i16; PLACES]>);

impl BlockRow {
    /// Rounds up to whole pairs, which the AVX2 path takes at once.
    pub fn new(blocks: usize) -> Self {
        Self(vec![[0; PLACES]; blocks.next_multiple_of(2)])
    }

    #[inline(always)]
    pub fn block(&mut self, index: usize) -> &mut [i16; PLACES] {
        &mut self.0[index]
    }

    /// Writes 8 rows of samples and clears the coefficients. False if they were too large to be a picture's.
    pub fn inverse(&mut self, quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
        #[cfg(target_arch = "x86_64")]
        if crate::cpu::avx2() {
            // SAFETY: AVX2 is present.
            return unsafe { avx2::inverse(&mut self.0, quantizer, out, stride) };
        }
        for (index, block) in self.0.iter_mut().enumerate() {
            let mut columns = [[0; 8]; 8];
            for (x, column) in columns.iter_mut().enumerate() {
                let input: [i32; 8] =
                    std::array::from_fn(|y| block[y * 8 + x].wrapping_mul(quantizer[y * 8 + x]).into());
                if input.iter().map(|value| value.abs()).sum::<i32>() > COLUMN_LIMIT.into() {
                    return false;
                }
                *column = pass(input, 11);
            }
            for y in 0..8 {
                let row = pass(columns.map(|column| column[y]), 18);
                out[y * stride + index * 8..][..8].copy_from_slice(&row.map(|value| (value + 128).clamp(0, 255) as u8));
            }
            block.fill(0);
        }
        true
    }
}

#[inline(always)]
fn pass(input: [i32; 8], shift: u32) -> [i32; 8] {
    let half = 1 << (shift - 1);
    let (sum, difference) = (((input[0] + input[4]) << 13) + half, ((input[0] - input[4]) << 13) + half);
    let [outer, inner] = EVEN.map(|[a, b]| input[2] * i32::from(a) + input[6] * i32::from(b));
    let even = [sum + outer, difference + inner, difference - inner, sum - outer];
    let mut output = [0; 8];
    for (index, weights) in ODD.iter().enumerate() {
        let odd: i32 = (0..4).map(|term| input[2 * term + 1] * i32::from(weights[term])).sum();
        output[index] = (even[index] + odd) >> shift;
        output[7 - index] = (even[index] - odd) >> shift;
    }
    output
}

/// Each vector holds one row of two blocks, a block to a lane.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{COLUMN_LIMIT, EVEN, ODD, PLACES};

    #[target_feature(enable = "avx2")]
    pub fn inverse(blocks: &mut [[i16; PLACES]], quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
        assert!(out.len() >= 7 * stride + blocks.len() * 8);
        let mut largest = _mm256_setzero_si256();
        for (index, [left, right]) in blocks.as_chunks_mut().0.iter_mut().enumerate() {
            let mut rows = [_mm256_setzero_si256(); 8];
            let mut sums = _mm256_setzero_si256();
            for (y, row) in rows.iter_mut().enumerate() {
                // SAFETY: each load is one row of a block or of the quantizer.
                *row = unsafe {
                    let steps = _mm256_broadcastsi128_si256(_mm_loadu_si128(quantizer[y * 8..].as_ptr().cast()));
                    let both = _mm256_loadu2_m128i(right[y * 8..].as_ptr().cast(), left[y * 8..].as_ptr().cast());
                    _mm256_mullo_epi16(both, steps)
                };
                sums = _mm256_adds_epu16(sums, _mm256_abs_epi16(*row));
            }
            largest = _mm256_max_epu16(largest, sums);
            left[..64].fill(0);
            right[..64].fill(0);
            let rows = transpose(pass::<18>(transpose(pass::<11>(rows))));
            for y in [0, 2, 4, 6] {
                let centred = _mm256_xor_si256(_mm256_packs_epi16(rows[y], rows[y + 1]), _mm256_set1_epi8(-128));
                let lines = _mm256_permute4x64_epi64::<0b11_01_10_00>(centred);
                // SAFETY: 16 bytes on each of two of the 8 rows that the assertion covers.
                unsafe {
                    let upper = out.as_mut_ptr().add(y * stride + index * 16);
                    _mm256_storeu2_m128i(upper.add(stride).cast(), upper.cast(), lines);
                }
            }
        }
        let excess = _mm256_subs_epu16(largest, _mm256_set1_epi16(COLUMN_LIMIT as i16));
        _mm256_testz_si256(excess, excess) == 1
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn weigh(pairs: __m256i, a: i16, b: i16) -> __m256i {
        _mm256_madd_epi16(pairs, _mm256_set1_epi32(i32::from(b) << 16 | i32::from(a as u16)))
    }

    /// One pass over four columns, given inputs (0, 4), (2, 6), (1, 3) and (5, 7) interleaved.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn half_pass<const SHIFT: i32>(pairs: [__m256i; 4]) -> [__m256i; 8] {
        let half = _mm256_set1_epi32(1 << (SHIFT - 1));
        let sum = _mm256_add_epi32(weigh(pairs[0], 8192, 8192), half);
        let difference = _mm256_add_epi32(weigh(pairs[0], 8192, -8192), half);
        let (outer, inner) = (weigh(pairs[1], EVEN[0][0], EVEN[0][1]), weigh(pairs[1], EVEN[1][0], EVEN[1][1]));
        let even = [
            _mm256_add_epi32(sum, outer),
            _mm256_add_epi32(difference, inner),
            _mm256_sub_epi32(difference, inner),
            _mm256_sub_epi32(sum, outer),
        ];
        let mut output = [half; 8];
        for (index, [a, b, c, d]) in ODD.into_iter().enumerate() {
            let odd = _mm256_add_epi32(weigh(pairs[2], a, b), weigh(pairs[3], c, d));
            output[index] = _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even[index], odd));
            output[7 - index] = _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even[index], odd));
        }
        output
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn pass<const SHIFT: i32>(mut rows: [__m256i; 8]) -> [__m256i; 8] {
        let (mut low, mut high) = ([rows[0]; 4], [rows[0]; 4]);
        for (index, (a, b)) in [(0, 4), (2, 6), (1, 3), (5, 7)].into_iter().enumerate() {
            low[index] = _mm256_unpacklo_epi16(rows[a], rows[b]);
            high[index] = _mm256_unpackhi_epi16(rows[a], rows[b]);
        }
        let (low, high) = (half_pass::<SHIFT>(low), half_pass::<SHIFT>(high));
        for (y, row) in rows.iter_mut().enumerate() {
            *row = _mm256_packs_epi32(low[y], high[y]);
        }
        rows
    }

    /// Three rounds of riffling the rows' two halves together transpose an 8 by 8 matrix.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn transpose(mut rows: [__m256i; 8]) -> [__m256i; 8] {
        for _ in 0..3 {
            let before = rows;
            for index in 0..4 {
                rows[2 * index] = _mm256_unpacklo_epi16(before[index], before[index + 4]);
                rows[2 * index + 1] = _mm256_unpackhi_epi16(before[index], before[index + 4]);
            }
        }
        rows
    }
}
