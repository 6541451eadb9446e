//! Each vector holds one row of a block.

use std::arch::aarch64::*;

use super::{COLUMN_LIMIT, EVEN, Group, ODD, row_bytes};

#[target_feature(enable = "neon")]
pub fn inverse(groups: &mut [Group], quantizer: &[i16; 64], out: &mut [u8], stride: usize) -> bool {
    assert!(out.len() >= 7 * stride + groups.len() * 32);
    let mut largest = vdupq_n_u16(0);
    for index in 0..4 * groups.len() {
        let mut rows = [vdupq_n_s16(0); 8];
        let mut sums = vdupq_n_u16(0);
        let block = std::mem::replace(&mut groups[index / 4].0[index % 4], [0; 64]);
        // SAFETY: each is half of the block.
        let halves = unsafe { [vld1q_u8_x4(block.as_ptr().cast()), vld1q_u8_x4(block[32..].as_ptr().cast())] };
        for (y, row) in rows.iter_mut().enumerate() {
            let (first, second) = (&const { row_bytes(0, 64) }[y], &const { row_bytes(64, 64) }[y]);
            // SAFETY: each is a row of 16 bytes.
            *row = unsafe {
                let values = vqtbl4q_u8(halves[0], vld1q_u8(first.as_ptr()));
                let values = vqtbx4q_u8(values, halves[1], vld1q_u8(second.as_ptr()));
                vmulq_s16(vreinterpretq_s16_u8(values), vld1q_s16(quantizer[y * 8..].as_ptr()))
            };
            sums = vqaddq_u16(sums, vreinterpretq_u16_s16(vabsq_s16(*row)));
        }
        largest = vmaxq_u16(largest, sums);
        for (y, row) in transpose(pass::<18>(transpose(pass::<11>(rows)))).into_iter().enumerate() {
            let line = vqmovun_s16(vaddq_s16(row, vdupq_n_s16(128)));
            // SAFETY: 8 bytes on one of the 8 rows that the assertion covers.
            unsafe { vst1_u8(out.as_mut_ptr().add(y * stride + index * 8), line) };
        }
    }
    vmaxvq_u16(largest) <= COLUMN_LIMIT
}

/// One pass over four columns.
#[inline]
#[target_feature(enable = "neon")]
fn half_pass<const SHIFT: i32>(input: [int16x4_t; 8]) -> [int16x4_t; 8] {
    let first = vshll_n_s16::<13>(input[0]);
    let (sum, difference) = (vmlal_n_s16(first, input[4], 8192), vmlsl_n_s16(first, input[4], 8192));
    let [outer, inner] = EVEN.map(|[a, b]| vmlal_n_s16(vmull_n_s16(input[2], a), input[6], b));
    let even =
        [vaddq_s32(sum, outer), vaddq_s32(difference, inner), vsubq_s32(difference, inner), vsubq_s32(sum, outer)];
    let mut output = input;
    for (index, [a, b, c, d]) in ODD.into_iter().enumerate() {
        let odd = vmlal_n_s16(vmull_n_s16(input[1], a), input[3], b);
        let odd = vmlal_n_s16(vmlal_n_s16(odd, input[5], c), input[7], d);
        output[index] = vmovn_s32(vrshrq_n_s32::<SHIFT>(vaddq_s32(even[index], odd)));
        output[7 - index] = vmovn_s32(vrshrq_n_s32::<SHIFT>(vsubq_s32(even[index], odd)));
    }
    output
}

#[inline]
#[target_feature(enable = "neon")]
fn pass<const SHIFT: i32>(rows: [int16x8_t; 8]) -> [int16x8_t; 8] {
    let low = half_pass::<SHIFT>(rows.map(|row| vget_low_s16(row)));
    let high = half_pass::<SHIFT>(rows.map(|row| vget_high_s16(row)));
    std::array::from_fn(|y| vcombine_s16(low[y], high[y]))
}

/// Three rounds of riffling the rows' two halves together transpose an 8 by 8 matrix.
#[inline]
#[target_feature(enable = "neon")]
fn transpose(mut rows: [int16x8_t; 8]) -> [int16x8_t; 8] {
    for _ in 0..3 {
        let before = rows;
        for index in 0..4 {
            rows[2 * index] = vzip1q_s16(before[index], before[index + 4]);
            rows[2 * index + 1] = vzip2q_s16(before[index], before[index + 4]);
        }
    }
    rows
}
