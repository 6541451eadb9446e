//! The inverse DCT: Loeffler, Ligtenberg and Moschytz's, with the 13-bit constants and rounding of libjpeg's default.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::header::ZIGZAG;

/// A block's coefficients, in the file's order. Looking up each one's place as it is read would cost more than
/// shuffling them all here.
pub(super) type Block = [i16; 64];

/// Where each coefficient of a row-major block sits in the file's order.
const FROM_ZIGZAG: [u8; 64] = {
    let mut order = [0; 64];
    let mut k = 0;
    while k < 64 {
        order[ZIGZAG[k] as usize] = k as u8;
        k += 1;
    }
    order
};

/// For each row, the bytes of a block that it takes, counted from `start`; or 128 for any past `length` of them.
const fn row_bytes(start: usize, length: usize) -> [[u8; 16]; 8] {
    let mut rows = [[128; 16]; 8];
    let mut at = 0;
    while at < 128 {
        let byte = (2 * FROM_ZIGZAG[at / 2] as usize + at % 2).wrapping_sub(start);
        if byte < length {
            rows[at / 16][at % 16] = byte as u8;
        }
        at += 1;
    }
    rows
}

/// No 16-bit step can overflow while the magnitudes in each column sum to at most this, and every real block's do.
const COLUMN_LIMIT: u16 = 2950;

/// The even half's weights for inputs 2 and 6.
const EVEN: [[i16; 2]; 2] = [[10703, 4433], [4433, -10704]];
/// The odd half's weights for inputs 1, 3, 5 and 7.
const ODD: [[i16; 4]; 4] =
    [[11363, 9633, 6437, 2260], [9633, -2259, -11362, -6436], [6437, -11362, 2261, 9633], [2260, -6436, 9633, -11363]];

/// As many blocks as the widest vectors take at once.
#[derive(Clone)]
#[repr(align(64))]
struct Group([Block; 4]);

/// The coefficients of a row of blocks.
pub(super) struct BlockRow(Vec<Group>);

impl BlockRow {
    /// Rounds up to whole groups.
    pub fn new(blocks: usize) -> Self {
        Self(vec![Group([[0; 64]; 4]); blocks.div_ceil(4)])
    }

    /// How many samples across it makes of this many blocks.
    pub fn width(blocks: usize) -> usize {
        blocks.div_ceil(4) * 32
    }

    #[inline(always)]
    pub fn block(&mut self, index: usize) -> &mut Block {
        &mut self.0[index / 4].0[index % 4]
    }

    /// Writes 8 rows of samples and clears the coefficients. False if they were too large to be a picture's.
    pub fn inverse(&mut self, quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
        #[cfg(target_arch = "x86_64")]
        if crate::cpu::avx2() {
            let inverse = if crate::cpu::avx512() { x86::avx512::inverse } else { x86::avx2::inverse };
            // SAFETY: its instructions are present.
            return unsafe { inverse(&mut self.0, quantizer, out, stride) };
        }
        #[cfg(target_arch = "aarch64")]
        if crate::cpu::neon() {
            // SAFETY: NEON is present.
            return unsafe { neon::inverse(&mut self.0, quantizer, out, stride) };
        }
        for index in 0..4 * self.0.len() {
            let (block, mut columns) = (std::mem::replace(self.block(index), [0; 64]), [[0; 8]; 8]);
            for (x, column) in columns.iter_mut().enumerate() {
                let value = |at: usize| block[usize::from(FROM_ZIGZAG[at])].wrapping_mul(quantizer[at]);
                let input: [i32; 8] = std::array::from_fn(|y| value(y * 8 + x).into());
                if input.iter().map(|value| value.abs()).sum::<i32>() > COLUMN_LIMIT.into() {
                    return false;
                }
                *column = pass(input, 11);
            }
            for y in 0..8 {
                let row = pass(columns.map(|column| column[y]), 18);
                out[y * stride + index * 8..][..8].copy_from_slice(&row.map(|value| (value + 128).clamp(0, 255) as u8));
            }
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
