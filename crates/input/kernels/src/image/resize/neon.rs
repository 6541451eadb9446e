//! Both passes, with a 32-bit lane for each output.

use std::arch::aarch64::*;

use super::weights::{HALF, PRECISION, Weights};
use crate::image::Image;
use crate::image::buffer::SLACK;

#[inline]
#[target_feature(enable = "neon")]
fn pack(sums: [int32x4_t; 4]) -> uint8x16_t {
    let [a, b, c, d] = sums.map(|sums| vqmovn_s32(vshrq_n_s32::<PRECISION>(sums)));
    vcombine_u8(vqmovun_s16(vcombine_s16(a, b)), vqmovun_s16(vcombine_s16(c, d)))
}

#[target_feature(enable = "neon")]
pub(super) fn down(image: &Image, weights: &Weights, out: &mut Image) {
    for channel in 0..image.channels() {
        for y in 0..weights.len() {
            let (start, taps) = weights.of(y);
            assert!(start + taps.len() <= image.height());
            let (from, to) = (image.tail(channel, 0).as_ptr(), out.tail_mut(channel, y).as_mut_ptr());
            for x in (0..image.width()).step_by(16) {
                let mut sums = [vdupq_n_s32(HALF); 4];
                for (row, &weight) in (start..).zip(taps) {
                    // SAFETY: 16 bytes from within a row, which `SLACK` covers.
                    let bytes = unsafe { vld1q_u8(from.add(row * image.width() + x)) };
                    let (left, right) = (vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes));
                    let quarters = [left, right].map(|half| [vmovl_u16(vget_low_u16(half)), vmovl_high_u16(half)]);
                    for (sums, &values) in sums.iter_mut().zip(quarters.as_flattened()) {
                        *sums = vmlaq_n_s32(*sums, vreinterpretq_s32_u32(values), weight);
                    }
                }
                // SAFETY: as for the loads.
                unsafe { vst1q_u8(to.add(x), pack(sums)) };
            }
        }
    }
}

/// Four outputs draw their next tap from one load. `None`, with `out` untouched, if they lie too far apart for that.
#[target_feature(enable = "neon")]
pub(super) fn across(image: &Image, weights: &Weights, out: &mut Image) -> Option<()> {
    let count = weights.len();
    let steps = (0..count).map(|x| weights.of(x).1.len()).max()?.max(1);
    if steps + 16 > SLACK {
        return None;
    }
    let mut groups = vec![(0, [255u8; 16]); count.div_ceil(4)];
    let mut all_weights = vec![[0; 4]; groups.len() * steps];
    for x in 0..count {
        let ((start, taps), (first, shuffle)) = (weights.of(x), &mut groups[x / 4]);
        assert!(start <= image.width());
        *first = if x % 4 == 0 { start } else { *first };
        shuffle[x % 4 * 4] = Some(start - *first).filter(|&offset| offset < 16)? as u8;
        all_weights[x / 4 * steps..].iter_mut().zip(taps).for_each(|(weights, &weight)| weights[x % 4] = weight);
    }

    // Four rows share each load of weights.
    let (source, rows) = (image.tail(0, 0), image.height() * image.channels());
    let target = out.tail_mut(0, 0);
    for top in (0..rows).step_by(4) {
        let rows = [0, 1, 2, 3].map(|offset| (top + offset).min(rows - 1));
        // A store that runs past its row lands on the start of later ones, so those are written afterwards.
        for (number, (first, shuffle)) in groups.iter().enumerate().rev() {
            let mut sums = [vdupq_n_s32(HALF); 4];
            for (step, weights) in all_weights[number * steps..][..steps].iter().enumerate() {
                for (sums, row) in sums.iter_mut().zip(rows) {
                    // SAFETY: `first` is within the row, and `SLACK` covers the steps and the load, as checked.
                    *sums = unsafe {
                        let bytes = vld1q_u8(source.as_ptr().add(row * image.width() + first + step));
                        let values = vreinterpretq_s32_u8(vqtbl1q_u8(bytes, vld1q_u8(shuffle.as_ptr())));
                        vmlaq_s32(*sums, values, vld1q_s32(weights.as_ptr()))
                    };
                }
            }
            // SAFETY: both types are 16 bytes of integers.
            let by_row = unsafe { std::mem::transmute::<uint8x16_t, [[u8; 4]; 4]>(pack(sums)) };
            for (row, bytes) in rows.into_iter().zip(by_row) {
                target[row * count + 4 * number..][..4].copy_from_slice(&bytes);
            }
        }
    }
    Some(())
}
