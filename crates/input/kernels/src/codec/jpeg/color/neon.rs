//! The conversion in 16-bit lanes.

use std::arch::aarch64::*;

use super::{BLUE, GREEN, RED};

/// Every line has the same length, which is whole vectors.
#[target_feature(enable = "neon")]
pub fn to_rgb(from: [&[u8]; 3], mut to: [&mut [u8]; 3]) {
    // This multiplication doubles its product, and halving that rounds it.
    let scale = |value, fraction| vrshrq_n_s16::<1>(vqdmulhq_n_s16(value, fraction));
    let mix = |cb, cr| vrshrn_n_s32::<16>(vmlal_n_s16(vmull_n_s16(cb, GREEN[0]), cr, GREEN[1]));
    for at in (0..from[0].len()).step_by(8) {
        // SAFETY: the slice has 8 bytes.
        let load = |line: &[u8]| unsafe { vld1_u8(line[at..][..8].as_ptr()) };
        let centred = |line| vreinterpretq_s16_u16(vsubl_u8(load(line), vdup_n_u8(128)));
        let (y, cb, cr) = (vreinterpretq_s16_u16(vmovl_u8(load(from[0]))), centred(from[1]), centred(from[2]));
        let mixed = vcombine_s16(mix(vget_low_s16(cb), vget_low_s16(cr)), mix(vget_high_s16(cb), vget_high_s16(cr)));
        let red = vaddq_s16(vaddq_s16(y, cr), scale(cr, RED));
        let green = vaddq_s16(vsubq_s16(y, cr), mixed);
        let blue = vaddq_s16(vaddq_s16(y, vaddq_s16(cb, cb)), scale(cb, BLUE));
        for (line, values) in to.iter_mut().zip([red, green, blue]) {
            // SAFETY: the slice has 8 bytes.
            unsafe { vst1_u8(line[at..][..8].as_mut_ptr(), vqmovun_s16(values)) };
        }
    }
}
