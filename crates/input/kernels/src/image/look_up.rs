//! Tables of 256 entries, held in vector registers.

/// Replaces every value.
pub fn replace(values: &mut [u8], table: &[u8; 256]) {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::avx512() {
        // SAFETY: AVX-512 is present.
        return unsafe { avx512::replace(values, table) };
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: AVX2 is present.
    let values = if crate::cpu::avx2() { unsafe { avx2::replace(values, table) } } else { values };
    #[cfg(target_arch = "aarch64")]
    let values = if crate::cpu::neon() { neon::replace(values, table) } else { values };
    let (words, rest) = values.as_chunks_mut::<8>();
    for word in words {
        *word = word.map(|value| table[usize::from(value)]);
    }
    for value in rest {
        *value = table[usize::from(*value)];
    }
}

/// Writes the element that each value stands for.
pub fn expand<const SIZE: usize>(values: &[u8], table: &[[u8; SIZE]; 256], out: &mut [[u8; SIZE]]) {
    let mut done = 0..0;
    #[cfg(target_arch = "x86_64")]
    if SIZE <= 4 && crate::cpu::avx512() {
        // SAFETY: AVX-512 is present.
        done = unsafe { avx512::expand(values, table, out) };
    }
    #[cfg(target_arch = "aarch64")]
    if SIZE == 1 && crate::cpu::neon() {
        done = 0..out.len();
        out.as_flattened_mut().copy_from_slice(&values[..done.end]);
        replace(out.as_flattened_mut(), &table.map(|element| element[0]));
    }
    for part in [0..done.start, done.end..out.len()] {
        for (element, &value) in out[part.clone()].iter_mut().zip(&values[part]) {
            *element = table[usize::from(value)];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// A shuffle indexes only 16 bytes, and gives 0 for a negative index. So each half of the table is cut into rows of
    /// 16, each held as its difference from the row before, and a value is the sum of its own row and all before it.
    /// Gives the values that are left over.
    #[target_feature(enable = "avx2")]
    pub fn replace<'a>(values: &'a mut [u8], table: &[u8; 256]) -> &'a mut [u8] {
        // SAFETY: both types are 256 bytes of integers.
        let rows: [__m128i; 16] = unsafe { std::mem::transmute(*table) };
        let mut differences = [_mm256_setzero_si256(); 16];
        for (row, difference) in differences.iter_mut().enumerate() {
            let before = if row % 8 == 0 { _mm_setzero_si128() } else { rows[row - 1] };
            *difference = _mm256_broadcastsi128_si256(_mm_xor_si128(rows[row], before));
        }
        let (vectors, rest) = values.as_chunks_mut::<32>();
        for vector in vectors {
            // SAFETY: it has 32 bytes.
            let values = unsafe { _mm256_loadu_si256(vector.as_ptr().cast()) };
            let mut indexes = _mm256_and_si256(values, _mm256_set1_epi8(0x7f));
            let (mut lower, mut upper) = (_mm256_setzero_si256(), _mm256_setzero_si256());
            for row in 0..8 {
                lower = _mm256_xor_si256(lower, _mm256_shuffle_epi8(differences[row], indexes));
                upper = _mm256_xor_si256(upper, _mm256_shuffle_epi8(differences[8 + row], indexes));
                indexes = _mm256_sub_epi8(indexes, _mm256_set1_epi8(16));
            }
            // SAFETY: as above.
            unsafe { _mm256_storeu_si256(vector.as_mut_ptr().cast(), _mm256_blendv_epi8(lower, upper, values)) };
        }
        rest
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::array::from_fn;
    use std::ops::Range;

    /// Larger results are streamed past the processor's cache, which batch memory would only flush.
    const LARGEST_CACHED: usize = 64 << 10;

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    fn look_up(values: __m512i, [a, b, c, d]: [__m512i; 4]) -> __m512i {
        let (lower, upper) = (_mm512_permutex2var_epi8(a, values, b), _mm512_permutex2var_epi8(c, values, d));
        _mm512_mask_blend_epi8(_mm512_movepi8_mask(values), lower, upper)
    }

    fn vectors(table: [u8; 256]) -> [__m512i; 4] {
        // SAFETY: both types are 256 bytes of integers.
        unsafe { std::mem::transmute(table) }
    }

    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub fn replace(values: &mut [u8], table: &[u8; 256]) {
        let table = vectors(*table);
        for chunk in values.chunks_mut(64) {
            let (mask, at) = (u64::MAX >> (64 - chunk.len()), chunk.as_mut_ptr().cast());
            // SAFETY: the mask keeps both accesses within the chunk.
            unsafe { _mm512_mask_storeu_epi8(at, mask, look_up(_mm512_maskz_loadu_epi8(mask, at), table)) };
        }
    }

    /// Looks each byte of the elements up in a table of its own. Gives the part of `out` that it has written.
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub fn expand<const SIZE: usize>(values: &[u8], table: &[[u8; SIZE]; 256], out: &mut [[u8; SIZE]]) -> Range<usize> {
        let start = out.as_ptr().align_offset(64);
        let Some(count) = out.len().checked_sub(start).map(|length| length / 64).filter(|&count| count >= 8) else {
            return 0..0;
        };
        let tables: [_; SIZE] = from_fn(|byte| vectors(from_fn(|value| table[value][byte])));
        let streams = SIZE > 1 && size_of_val(out) > LARGEST_CACHED;
        // Unpacking works within each 16 bytes, so the values are first dealt out to where it will take them from.
        let order = match SIZE {
            2 => _mm512_setr_epi32(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15),
            _ => _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        };
        let done = start..start + 64 * count;
        for (values, out) in values[done.clone()].chunks_exact(64).zip(out[done.clone()].chunks_exact_mut(64)) {
            // SAFETY: the chunk has 64 bytes.
            let values = unsafe { _mm512_loadu_si512(values.as_ptr().cast()) };
            let values = if SIZE == 1 { values } else { _mm512_permutexvar_epi32(order, values) };
            let bytes = |byte: usize| look_up(values, tables[byte % SIZE]);
            let pairs = |a, b| [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)];
            let results = match (SIZE, pairs(bytes(0), bytes(1)), pairs(bytes(2), bytes(3))) {
                (1, ..) => [bytes(0); 4],
                (2, [a, b], _) => [a, b, a, b],
                (_, [a, b], [c, d]) => [
                    _mm512_unpacklo_epi16(a, c),
                    _mm512_unpackhi_epi16(a, c),
                    _mm512_unpacklo_epi16(b, d),
                    _mm512_unpackhi_epi16(b, d),
                ],
            };
            for (index, &result) in results[..SIZE].iter().enumerate() {
                // SAFETY: the chunk is `SIZE` aligned vectors, and the fence comes before any other access to them.
                unsafe {
                    let to = out.as_mut_ptr().cast::<__m512i>().add(index);
                    if streams { _mm512_stream_si512(to, result) } else { _mm512_store_si512(to, result) }
                }
            }
        }
        _mm_sfence();
        done
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;

    /// Gives the values that are left over.
    pub fn replace<'a>(values: &'a mut [u8], table: &[u8; 256]) -> &'a mut [u8] {
        let (vectors, rest) = values.as_chunks_mut::<16>();
        // SAFETY: every 64-bit Arm has NEON. The table has four times 64 bytes, and each vector 16.
        unsafe {
            let quarters = [0, 64, 128, 192].map(|start| vld1q_u8_x4(table[start..].as_ptr()));
            for vector in vectors {
                let mut indexes = vld1q_u8(vector.as_ptr());
                let mut found = indexes;
                for quarter in quarters {
                    found = vqtbx4q_u8(found, quarter, indexes);
                    indexes = vsubq_u8(indexes, vdupq_n_u8(64));
                }
                vst1q_u8(vector.as_mut_ptr(), found);
            }
        }
        rest
    }
}
