//! Looks up rows of a table, and pads them. Large results bypass the processor's cache, which spares reading their
//! old contents and leaves the table there.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_set1_epi8, _mm_sfence, _mm_stream_si128};

#[cfg(target_arch = "x86_64")]
fn as_large_vectors(out: &mut [u8]) -> Option<&mut [__m128i]> {
    // SAFETY: any bytes are a valid vector, and the reverse.
    let (before, vectors, after) = unsafe { out.align_to_mut() };
    (before.is_empty() && after.is_empty() && size_of_val(vectors) >= 32 << 10).then_some(vectors)
}

/// Fills `out` with the rows of `width` bytes that `ids` name.
pub fn rows(table: &[u8], width: usize, ids: &[usize], out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(out) = as_large_vectors(out).filter(|_| width.is_multiple_of(16)) {
        for (&id, out) in ids.iter().zip(out.chunks_exact_mut(width / 16)) {
            for (out, bytes) in out.iter_mut().zip(table[id * width..][..width].as_chunks::<16>().0) {
                // SAFETY: both are references to 16 bytes, and the fence comes before anything reads `out`.
                unsafe { _mm_stream_si128(out, _mm_loadu_si128(bytes.as_ptr().cast())) };
            }
        }
        // SAFETY: every x86-64 has SSE.
        return unsafe { _mm_sfence() };
    }
    for (&id, out) in ids.iter().zip(out.chunks_exact_mut(width)) {
        out.copy_from_slice(&table[id * width..][..width]);
    }
}

/// Sets every byte.
pub fn fill(out: &mut [u8], byte: u8) {
    #[cfg(target_arch = "x86_64")]
    if let Some(out) = as_large_vectors(out) {
        // SAFETY: every x86-64 has SSE2, and the fence comes before anything reads `out`.
        return unsafe {
            out.iter_mut().for_each(|out| _mm_stream_si128(out, _mm_set1_epi8(byte as i8)));
            _mm_sfence()
        };
    }
    out.fill(byte);
}
