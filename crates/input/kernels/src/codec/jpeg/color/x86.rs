//! The conversion in 16-bit lanes, for vectors of either width.

macro_rules! conversions {
    (
        $module:ident, $features:literal, $vector:ty, $half:ty, $splat:ident, $splat_32:ident, $add:ident, $sub:ident,
        $and:ident, $high_product:ident, $shift:ident, $shift_unsigned:ident, $products:ident, $add_32:ident,
        $shift_32:ident, $pack_32:ident, $pack:ident, $widen:ident, $shuffle:ident, $repeat:ident,
        [$low_8:ident, $high_8:ident], [$low:ident, $high:ident]
    ) => {
        pub mod $module {
            use std::arch::x86_64::*;

            use super::super::{BLUE, GREEN, Halved, RED};

            const WIDTH: usize = size_of::<$vector>();

            /// Red, green and blue, not yet clamped. Chroma is centred on 0.
            #[inline]
            #[target_feature(enable = $features)]
            fn convert(y: $vector, cb: $vector, cr: $vector) -> [$vector; 3] {
                let scale = |twice, fraction| $shift::<1>($add($high_product(twice, $splat(fraction)), $splat(1)));
                let weights = $splat_32(i32::from(GREEN[1]) << 16 | i32::from(GREEN[0] as u16));
                let mix = |pairs| $shift_32::<16>($add_32($products(pairs, weights), $splat_32(32768)));
                let red = $add($add(y, cr), scale($add(cr, cr), RED));
                let green = $add($sub(y, cr), $pack_32(mix($low(cb, cr)), mix($high(cb, cr))));
                [red, green, $add($add(y, $add(cb, cb)), scale($add(cb, cb), BLUE))]
            }

            /// Every line has the same length, which is whole vectors.
            #[target_feature(enable = $features)]
            pub fn to_rgb(from: [&[u8]; 3], to: [&mut [u8]; 3]) {
                let length = from[0].len();
                assert!(from.iter().all(|line| line.len() == length) && to.iter().all(|line| line.len() == length));
                let (zero, centre, to) = ($splat(0), $splat(128), to.map(<[u8]>::as_mut_ptr));
                for at in (0..length / WIDTH).map(|index| index * WIDTH) {
                    // SAFETY: a whole vector of a line, as checked.
                    let load = |line: &[u8]| unsafe { line.as_ptr().add(at).cast::<$vector>().read_unaligned() };
                    let (y, cb, cr) = (load(from[0]), load(from[1]), load(from[2]));
                    let low = convert($low_8(y, zero), $sub($low_8(cb, zero), centre), $sub($low_8(cr, zero), centre));
                    let high =
                        convert($high_8(y, zero), $sub($high_8(cb, zero), centre), $sub($high_8(cr, zero), centre));
                    for channel in 0..3 {
                        // SAFETY: as for the loads.
                        unsafe {
                            to[channel].add(at).cast::<$vector>().write_unaligned($pack(low[channel], high[channel]))
                        };
                    }
                }
            }

            /// The same with chroma of half the width. Each lane takes two pixels, the first ones apart from the second.
            #[target_feature(enable = $features)]
            pub fn halved_to_rgb(luma: &[u8], chroma: &Halved, to: [&mut [u8]; 3]) {
                let length = luma.len();
                assert!(chroma.rows.as_flattened().iter().all(|row| row.len() >= length / 2 + 2));
                assert!(to.iter().all(|line| line.len() == length));
                let (to, rows, starts_odd) = (to.map(<[u8]>::as_mut_ptr), chroma.rows, chroma.starts_odd);
                let [even_bias, odd_bias] = chroma.bias.map(|bias| $splat(bias as i16 - 128 * 16));
                let riffle = $repeat(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
                let weigh = |near, far| $add($add(near, near), $add(near, far));
                for at in (0..length / WIDTH).map(|index| index * WIDTH) {
                    let interpolate = |[near, far]: [&[u8]; 2]| {
                        // SAFETY: half a vector of a row from an offset of at most 2, as checked.
                        let load = |row: &[u8], offset: usize| unsafe {
                            $widen(row.as_ptr().add(at / 2 + offset).cast::<$half>().read_unaligned())
                        };
                        let blended = |offset| weigh(load(near, offset), load(far, offset));
                        let finish = |near, far, bias| $shift::<4>($add(weigh(near, far), bias));
                        let (here, next) = (blended(1), blended(2));
                        let (near, far) = if starts_odd { (next, here) } else { (here, blended(0)) };
                        let (even, odd) = (finish(near, far, even_bias), finish(here, next, odd_bias));
                        if starts_odd { [odd, even] } else { [even, odd] }
                    };
                    let (cb, cr) = (interpolate(rows[0]), interpolate(rows[1]));
                    // SAFETY: a whole vector of the line.
                    let y = unsafe { luma.as_ptr().add(at).cast::<$vector>().read_unaligned() };
                    let first = convert($and(y, $splat(255)), cb[0], cr[0]);
                    let second = convert($shift_unsigned::<8>(y), cb[1], cr[1]);
                    for channel in 0..3 {
                        let bytes = $shuffle($pack(first[channel], second[channel]), riffle);
                        // SAFETY: a whole vector of a line, as checked.
                        unsafe { to[channel].add(at).cast::<$vector>().write_unaligned(bytes) };
                    }
                }
            }
        }
    };
}

conversions! {
    avx2, "avx2", __m256i, __m128i, _mm256_set1_epi16, _mm256_set1_epi32, _mm256_add_epi16, _mm256_sub_epi16,
    _mm256_and_si256, _mm256_mulhi_epi16, _mm256_srai_epi16, _mm256_srli_epi16, _mm256_madd_epi16, _mm256_add_epi32,
    _mm256_srai_epi32, _mm256_packs_epi32, _mm256_packus_epi16, _mm256_cvtepu8_epi16, _mm256_shuffle_epi8,
    _mm256_broadcastsi128_si256,
    [_mm256_unpacklo_epi8, _mm256_unpackhi_epi8], [_mm256_unpacklo_epi16, _mm256_unpackhi_epi16]
}

conversions! {
    avx512, "avx512bw", __m512i, __m256i, _mm512_set1_epi16, _mm512_set1_epi32, _mm512_add_epi16, _mm512_sub_epi16,
    _mm512_and_si512, _mm512_mulhi_epi16, _mm512_srai_epi16, _mm512_srli_epi16, _mm512_madd_epi16, _mm512_add_epi32,
    _mm512_srai_epi32, _mm512_packs_epi32, _mm512_packus_epi16, _mm512_cvtepu8_epi16, _mm512_shuffle_epi8,
    _mm512_broadcast_i32x4,
    [_mm512_unpacklo_epi8, _mm512_unpackhi_epi8], [_mm512_unpacklo_epi16, _mm512_unpackhi_epi16]
}
