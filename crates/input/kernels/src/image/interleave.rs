//! Between planes, and pixels whose channels lie side by side.
//!
//! Either way, a vector from each of `N` sources becomes a vector of each of `N` results, by shuffles of bytes. On Arm
//! the portable loops compile to NEON's own interleaving loads and stores.

use crate::multiversion;

/// Makes a pixel of `out` from one byte of each of `planes`, which may be longer than needed.
pub fn merge(planes: &[&[u8]], out: &mut [u8]) {
    match *planes {
        [gray] => out.copy_from_slice(&gray[..out.len()]),
        [a, b] => merge_fixed([a, b], out),
        [a, b, c] => merge_fixed([a, b, c], out),
        [a, b, c, d] => merge_fixed([a, b, c, d], out),
        _ => {
            for (channel, plane) in planes.iter().enumerate() {
                out.chunks_exact_mut(planes.len()).zip(*plane).for_each(|(pixel, &value)| pixel[channel] = value);
            }
        }
    }
}

/// Fills `planes` from the first bytes of each pixel, which has `step` of them.
pub fn split(pixels: &[u8], step: usize, planes: &mut [&mut [u8]]) {
    match (step, planes) {
        (1, [gray]) => gray.copy_from_slice(pixels),
        (2, [a, b]) => split_fixed::<2, 2>(pixels, [a, b]),
        (3, [a, b, c]) => split_fixed::<3, 3>(pixels, [a, b, c]),
        (4, [a, b, c]) => split_fixed::<4, 3>(pixels, [a, b, c]),
        (4, [a, b, c, d]) => split_fixed::<4, 4>(pixels, [a, b, c, d]),
        (_, planes) => {
            planes.iter_mut().enumerate().for_each(|(channel, plane)| extract(&pixels[channel..], step, plane));
        }
    }
}

multiversion! {
    fn extract(pixels: &[u8], step: usize, plane: &mut [u8]) {
        plane.iter_mut().zip(pixels.chunks(step)).for_each(|(out, pixel)| *out = pixel[0]);
    }
}

fn merge_fixed<const N: usize>(planes: [&[u8]; N], out: &mut [u8]) {
    let pixels = out.as_chunks_mut::<N>().0;
    let planes = planes.map(|plane| &plane[..pixels.len()]);
    #[cfg(target_arch = "x86_64")]
    if pixels.len() >= 64 && crate::cpu::avx2() {
        let (count, from, to) = (pixels.len(), planes.map(<[u8]>::as_ptr), pixels.as_mut_ptr().cast());
        // SAFETY: the instructions are present, and every plane and `pixels` have `count` items.
        return unsafe {
            if crate::cpu::avx512() { x86::merge_512(from, to, count) } else { x86::merge_256(from, to, count) }
        };
    }
    for (index, pixel) in pixels.iter_mut().enumerate() {
        *pixel = std::array::from_fn(|channel| planes[channel][index]);
    }
}

fn split_fixed<const N: usize, const KEPT: usize>(pixels: &[u8], planes: [&mut [u8]; KEPT]) {
    let pixels = pixels.as_chunks::<N>().0;
    let mut planes = planes.map(|plane| &mut plane[..pixels.len()]);
    #[cfg(target_arch = "x86_64")]
    if pixels.len() >= 64 && crate::cpu::avx2() {
        let (count, from, to) = (pixels.len(), pixels.as_ptr().cast(), planes.map(<[u8]>::as_mut_ptr));
        // SAFETY: the instructions are present, and every plane and `pixels` have `count` items.
        return unsafe {
            match crate::cpu::avx512() {
                true => x86::split_512::<N, KEPT>(from, to, count),
                false => x86::split_256::<N, KEPT>(from, to, count),
            }
        };
    }
    for (index, pixel) in pixels.iter().enumerate() {
        planes.iter_mut().zip(pixel).for_each(|(plane, &value)| plane[index] = value);
    }
}

/// Each function needs its instructions, and `count` pixels, which are at least 64, behind every pointer.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    /// For each result and each source, the byte of the source that each byte of the result takes, or 128 for none.
    type Shuffles<const N: usize, const WIDTH: usize> = [[[u8; WIDTH]; N]; N];

    const fn shuffles<const N: usize, const WIDTH: usize>(merges: bool) -> Shuffles<N, WIDTH> {
        let mut table = [[[128; WIDTH]; N]; N];
        let mut at = 0;
        while at < N * WIDTH {
            let (plane, pixel, vector, byte) = (at % N, at / N, at / WIDTH, at % WIDTH);
            if merges {
                table[vector][plane][byte] = pixel as u8;
            } else {
                table[plane][vector][pixel] = byte as u8;
            }
            at += 1;
        }
        table
    }

    /// Where each vector of pixels starts. The last overlaps the one before it.
    fn starts(count: usize, width: usize) -> impl Iterator<Item = usize> {
        (0..count.div_ceil(width)).map(move |index| (index * width).min(count - width))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn gather_256<const N: usize>(sources: [__m256i; N], shuffles: &[[u8; 16]; N]) -> __m256i {
        sources.iter().zip(shuffles).fold(_mm256_setzero_si256(), |result, (&source, shuffle)| {
            // SAFETY: the array has 16 bytes.
            let shuffle = _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(shuffle.as_ptr().cast()) });
            _mm256_or_si256(result, _mm256_shuffle_epi8(source, shuffle))
        })
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    fn gather_512<const N: usize>(sources: [__m512i; N], shuffles: &[[u8; 64]; N]) -> __m512i {
        sources.iter().zip(shuffles).fold(_mm512_setzero_si512(), |result, (&source, shuffle)| {
            // SAFETY: the array has 64 bytes.
            let shuffle = unsafe { _mm512_loadu_si512(shuffle.as_ptr().cast()) };
            _mm512_mask_permutexvar_epi8(result, !_mm512_movepi8_mask(shuffle), shuffle, source)
        })
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn merge_256<const N: usize>(planes: [*const u8; N], out: *mut u8, count: usize) {
        for at in starts(count, 32) {
            // SAFETY: each access is within the 32 pixels from `at`.
            unsafe {
                let sources = from_fn(|plane| _mm256_loadu_si256(planes[plane].add(at).cast()));
                for (index, shuffles) in const { &shuffles::<N, 16>(true) }.iter().enumerate() {
                    let to = out.add(at * N + 16 * index);
                    _mm256_storeu2_m128i(to.add(16 * N).cast(), to.cast(), gather_256(sources, shuffles));
                }
            }
        }
    }

    #[target_feature(enable = "avx2")]
    pub unsafe fn split_256<const N: usize, const KEPT: usize>(pixels: *const u8, out: [*mut u8; KEPT], count: usize) {
        for at in starts(count, 32) {
            // SAFETY: each access is within the 32 pixels from `at`.
            unsafe {
                let from = |index: usize| pixels.add(at * N + 16 * index).cast();
                let sources = from_fn(|index| _mm256_loadu2_m128i(from(N + index), from(index)));
                for (plane, shuffles) in out.iter().zip(const { &shuffles::<N, 16>(false) }) {
                    _mm256_storeu_si256(plane.add(at).cast(), gather_256(sources, shuffles));
                }
            }
        }
    }

    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub unsafe fn merge_512<const N: usize>(planes: [*const u8; N], out: *mut u8, count: usize) {
        for at in starts(count, 64) {
            // SAFETY: each access is within the 64 pixels from `at`.
            unsafe {
                let sources = from_fn(|plane| _mm512_loadu_si512(planes[plane].add(at).cast()));
                for (index, shuffles) in const { &shuffles::<N, 64>(true) }.iter().enumerate() {
                    _mm512_storeu_si512(out.add(at * N + 64 * index).cast(), gather_512(sources, shuffles));
                }
            }
        }
    }

    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub unsafe fn split_512<const N: usize, const KEPT: usize>(pixels: *const u8, out: [*mut u8; KEPT], count: usize) {
        for at in starts(count, 64) {
            // SAFETY: each access is within the 64 pixels from `at`.
            unsafe {
                let sources = from_fn(|index| _mm512_loadu_si512(pixels.add(at * N + 64 * index).cast()));
                for (plane, shuffles) in out.iter().zip(const { &shuffles::<N, 64>(false) }) {
                    _mm512_storeu_si512(plane.add(at).cast(), gather_512(sources, shuffles));
                }
            }
        }
    }
}
