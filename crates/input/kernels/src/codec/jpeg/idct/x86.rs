//! Each vector holds one row of two blocks or of four, a block to a lane.

/// The part that differs only in the width of its vectors. `$weigh` adds two products to each sum.
macro_rules! transform {
    (
        $features:literal, $vector:ty, $splat:ident, $add:ident, $sub:ident, $shift:ident, $pack:ident,
        $low:ident, $high:ident, $products:ident, $weigh:expr
    ) => {
        /// One pass over four columns, given inputs (0, 4), (2, 6), (1, 3) and (5, 7) interleaved.
        #[inline]
        #[target_feature(enable = $features)]
        fn half_pass<const IS_LAST: bool>(pairs: [$vector; 4]) -> [$vector; 8] {
            let weights = |a: i16, b: i16| $splat(i32::from(b) << 16 | i32::from(a as u16));
            let shift = |sums| if IS_LAST { $shift::<18>(sums) } else { $shift::<11>(sums) };
            let half = $splat(if IS_LAST { 1 << 17 } else { 1 << 10 });
            let sum = $weigh(half, pairs[0], weights(8192, 8192));
            let difference = $weigh(half, pairs[0], weights(8192, -8192));
            let outer = $products(pairs[1], weights(EVEN[0][0], EVEN[0][1]));
            let inner = $products(pairs[1], weights(EVEN[1][0], EVEN[1][1]));
            let even = [$add(sum, outer), $add(difference, inner), $sub(difference, inner), $sub(sum, outer)];
            let mut output = [half; 8];
            for (index, [a, b, c, d]) in ODD.into_iter().enumerate() {
                let odd = $weigh($products(pairs[2], weights(a, b)), pairs[3], weights(c, d));
                output[index] = shift($add(even[index], odd));
                output[7 - index] = shift($sub(even[index], odd));
            }
            output
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn pass<const IS_LAST: bool>(mut rows: [$vector; 8]) -> [$vector; 8] {
            let (mut low, mut high) = ([rows[0]; 4], [rows[0]; 4]);
            for (index, (a, b)) in [(0, 4), (2, 6), (1, 3), (5, 7)].into_iter().enumerate() {
                (low[index], high[index]) = ($low(rows[a], rows[b]), $high(rows[a], rows[b]));
            }
            let (low, high) = (half_pass::<IS_LAST>(low), half_pass::<IS_LAST>(high));
            for (y, row) in rows.iter_mut().enumerate() {
                *row = $pack(low[y], high[y]);
            }
            rows
        }

        /// Three rounds of riffling the rows' two halves together transpose an 8 by 8 matrix.
        #[inline]
        #[target_feature(enable = $features)]
        fn transpose(mut rows: [$vector; 8]) -> [$vector; 8] {
            for _ in 0..3 {
                let before = rows;
                for index in 0..4 {
                    rows[2 * index] = $low(before[index], before[index + 4]);
                    rows[2 * index + 1] = $high(before[index], before[index + 4]);
                }
            }
            rows
        }
    };
}

pub mod avx2 {
    use std::arch::x86_64::*;

    use super::super::{Block, COLUMN_LIMIT, EVEN, Group, ODD, row_bytes};

    transform! {
        "avx2", __m256i, _mm256_set1_epi32, _mm256_add_epi32, _mm256_sub_epi32, _mm256_srai_epi32, _mm256_packs_epi32,
        _mm256_unpacklo_epi16, _mm256_unpackhi_epi16, _mm256_madd_epi16,
        |sums, pairs, weights| _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights))
    }

    /// Each row takes what it has of each eighth of a block. The compiler drops the shuffles that take nothing.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn in_rows(left: &Block, right: &Block) -> [__m256i; 8] {
        let mut rows = [_mm256_setzero_si256(); 8];
        macro_rules! take {
            ($($eighth:literal)*) => {$(
                // SAFETY: each load is an eighth of a block, and a row of bytes is a vector.
                let (values, shuffles): (_, [__m128i; 8]) = unsafe {
                    let (left, right) = (left[8 * $eighth..].as_ptr(), right[8 * $eighth..].as_ptr());
                    let shuffles = std::mem::transmute::<[[u8; 16]; 8], [__m128i; 8]>(const { row_bytes(16 * $eighth, 16) });
                    (_mm256_loadu2_m128i(right.cast(), left.cast()), shuffles)
                };
                for y in 0..8 {
                    let taken = _mm256_shuffle_epi8(values, _mm256_broadcastsi128_si256(shuffles[y]));
                    rows[y] = _mm256_or_si256(rows[y], taken);
                }
            )*};
        }
        take!(0 1 2 3 4 5 6 7);
        rows
    }

    #[target_feature(enable = "avx2")]
    pub fn inverse(groups: &mut [Group], quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
        assert!(out.len() >= 7 * stride + groups.len() * 32);
        let mut largest = _mm256_setzero_si256();
        for index in 0..2 * groups.len() {
            let [left, right] = &mut groups[index / 2].0.as_chunks_mut().0[index % 2];
            let mut rows = in_rows(left, right);
            (*left, *right) = ([0; 64], [0; 64]);
            let mut sums = _mm256_setzero_si256();
            for (y, row) in rows.iter_mut().enumerate() {
                // SAFETY: this is one row of the quantizer.
                let steps = unsafe { _mm_loadu_si128(quantizer[y * 8..].as_ptr().cast()) };
                *row = _mm256_mullo_epi16(*row, _mm256_broadcastsi128_si256(steps));
                sums = _mm256_adds_epu16(sums, _mm256_abs_epi16(*row));
            }
            largest = _mm256_max_epu16(largest, sums);
            let rows = transpose(pass::<true>(transpose(pass::<false>(rows))));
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
}

pub mod avx512 {
    use std::arch::x86_64::*;

    use super::super::{COLUMN_LIMIT, EVEN, FROM_ZIGZAG, Group, ODD};

    transform! {
        "avx512bw,avx512vnni", __m512i, _mm512_set1_epi32, _mm512_add_epi32, _mm512_sub_epi32, _mm512_srai_epi32,
        _mm512_packs_epi32, _mm512_unpacklo_epi16, _mm512_unpackhi_epi16, _mm512_madd_epi16, _mm512_dpwssd_epi32
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn in_rows(group: &Group) -> [__m512i; 8] {
        // SAFETY: each pair of types is the same number of bytes of integers.
        let (blocks, orders) = unsafe {
            let orders = std::mem::transmute::<[u16; 64], [__m512i; 2]>(FROM_ZIGZAG.map(u16::from));
            (std::mem::transmute::<[[i16; 64]; 4], [[__m512i; 2]; 4]>(group.0), orders)
        };
        let mut rows = [orders[0]; 8];
        for (half, order) in orders.into_iter().enumerate() {
            // Each has four rows of one block, and becomes one row of four blocks.
            let four_rows = |block: usize| _mm512_permutex2var_epi16(blocks[block][0], order, blocks[block][1]);
            let (a, b, c, d) = (four_rows(0), four_rows(1), four_rows(2), four_rows(3));
            let upper = (_mm512_shuffle_i64x2::<0x44>(a, b), _mm512_shuffle_i64x2::<0x44>(c, d));
            let lower = (_mm512_shuffle_i64x2::<0xEE>(a, b), _mm512_shuffle_i64x2::<0xEE>(c, d));
            for (index, (left, right)) in [upper, lower].into_iter().enumerate() {
                rows[4 * half + 2 * index] = _mm512_shuffle_i64x2::<0x88>(left, right);
                rows[4 * half + 2 * index + 1] = _mm512_shuffle_i64x2::<0xDD>(left, right);
            }
        }
        rows
    }

    /// Takes two rows of four blocks from two vectors, whose lanes each hold four rows of four columns by column.
    const fn two_rows(first: usize) -> __m512i {
        let mut order = [0u8; 64];
        let mut at = 0;
        while at < 64 {
            let (row, block, column) = (first + at / 32, at / 8 % 4, at % 8);
            order[at] = (column / 4 * 64 + block * 16 + column % 4 * 4 + row) as u8;
            at += 1;
        }
        // SAFETY: both types are 64 bytes of integers.
        unsafe { std::mem::transmute(order) }
    }

    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
    pub fn inverse(groups: &mut [Group], quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
        assert!(out.len() >= 7 * stride + groups.len() * 32);
        let mut largest = _mm512_setzero_si512();
        for (index, group) in groups.iter_mut().enumerate() {
            let mut rows = in_rows(group);
            group.0 = [[0; 64]; 4];
            let mut sums = _mm512_setzero_si512();
            for (y, row) in rows.iter_mut().enumerate() {
                // SAFETY: this is one row of the quantizer.
                let steps = unsafe { _mm_loadu_si128(quantizer[y * 8..].as_ptr().cast()) };
                *row = _mm512_mullo_epi16(*row, _mm512_broadcast_i32x4(steps));
                sums = _mm512_adds_epu16(sums, _mm512_abs_epi16(*row));
            }
            largest = _mm512_max_epu16(largest, sums);
            let columns = pass::<true>(transpose(pass::<false>(rows)));
            let [a, b, c, d] = [0, 2, 4, 6]
                .map(|x| _mm512_xor_si512(_mm512_packs_epi16(columns[x], columns[x + 1]), _mm512_set1_epi8(-128)));
            let pick = |a, b, upper: bool| {
                let (a, b) = (_mm512_castsi512_ps(a), _mm512_castsi512_ps(b));
                _mm512_castps_si512(match upper {
                    true => _mm512_shuffle_ps::<0b10_00_10_00>(a, b),
                    false => _mm512_shuffle_ps::<0b11_01_11_01>(a, b),
                })
            };
            for y in [0, 2, 4, 6] {
                let order = if y % 4 == 0 { const { two_rows(0) } } else { const { two_rows(2) } };
                let lines = _mm512_permutex2var_epi8(pick(a, b, y < 4), order, pick(c, d, y < 4));
                // SAFETY: 32 bytes on each of two of the 8 rows that the assertion covers.
                unsafe {
                    let upper = out.as_mut_ptr().add(y * stride + index * 32);
                    _mm256_storeu_si256(upper.cast(), _mm512_castsi512_si256(lines));
                    _mm256_storeu_si256(upper.add(stride).cast(), _mm512_extracti64x4_epi64::<1>(lines));
                }
            }
        }
        _mm512_cmpgt_epu16_mask(largest, _mm512_set1_epi16(COLUMN_LIMIT as i16)) == 0
    }
}
