//! Recognizes a table of floats as to-tensor and normalize, which vectors compute twice as fast as it is looked up.

use std::arch::x86_64::*;

/// `(value / 255 - mean) / deviation`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Formula {
    /// What [`SCALE`] lacks: with it a product rounds as dividing by 255 does, and without it as multiplying does.
    residue: f32,
    mean: f32,
    deviation: f32,
}

const SCALE: f32 = 1.0 / 255.0;

impl Formula {
    /// One that gives every element of `table` to the bit, if there is one near what the table's ends suggest.
    pub fn fit(table: &[[u8; 4]; 256]) -> Option<Self> {
        let [first, last] = [table[0], table[255]].map(|bytes| f64::from(f32::from_ne_bytes(bytes)));
        let near = |guess: f64| {
            let guess = guess as f32 + 0.0;
            [0, 1, -1, 2, -2].map(|step| f32::from_bits(guess.to_bits().wrapping_add_signed(step)))
        };
        let residues = [(1.0 / 255.0 - f64::from(SCALE)) as f32, 0.0];
        let pairs =
            near(-first / (last - first)).map(|mean| near(1.0 / (last - first)).map(|deviation| (mean, deviation)));
        let mut candidates = (pairs.as_flattened().iter())
            .flat_map(|&(mean, deviation)| residues.map(|residue| Self { residue, mean, deviation }));
        candidates.find(|formula| (0..=255).zip(table).all(|(value, element)| formula.at(value) == *element))
    }

    fn at(self, value: u8) -> [u8; 4] {
        let value = f32::from(value);
        ((value.mul_add(SCALE, value * self.residue) - self.mean) / self.deviation).to_ne_bytes()
    }

    /// Streams past the processor's cache, which batch memory would only flush.
    #[target_feature(enable = "avx2,fma")]
    pub fn write(self, values: &[u8], out: &mut [[u8; 4]]) {
        // SAFETY: any bytes are a valid vector.
        let (head, vectors, tail) = unsafe { out.align_to_mut::<__m256>() };
        let (middle, last) = values[head.len()..].split_at(8 * vectors.len());
        for (element, &value) in head.iter_mut().zip(values).chain(tail.iter_mut().zip(last)) {
            *element = self.at(value);
        }
        let [scale, residue, mean, deviation] =
            [SCALE, self.residue, self.mean, self.deviation].map(|it| _mm256_set1_ps(it));
        for (vector, &bytes) in vectors.iter_mut().zip(middle.as_chunks().0) {
            let values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(bytes))));
            let scaled = _mm256_fmadd_ps(values, scale, _mm256_mul_ps(values, residue));
            // SAFETY: the vector is aligned, and the fence below comes before any other access to it.
            unsafe {
                _mm256_stream_ps(
                    std::ptr::from_mut(vector).cast(),
                    _mm256_div_ps(_mm256_sub_ps(scaled, mean), deviation),
                )
            };
        }
        _mm_sfence();
    }
}
