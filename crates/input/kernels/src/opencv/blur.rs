//! `cv2.GaussianBlur` of one plane of floats, with a long kernel.
//!
//! Each output is summed in OpenCV's order. Both passes copy 16 lines side by side into a *strip*, so that every load
//! is one whole line of the cache, and a kernel's worth of them stays in it.

use crate::image::geometry::Border;
use crate::multiversion;

const LANES: usize = 16;
/// The positions whose sums stay in registers together, so that no step waits for the last.
const BLOCK: usize = 6;

/// One position of a strip.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f32; LANES]);

/// Blurs `values`, which are rows of `width`, across and then down. The `kernel` is symmetric, of an odd length.
///
/// Each product is fused with its sum, as in OpenCV's vector loops. It may not do that past a row's last whole vector.
pub fn gaussian(values: &mut [f32], width: usize, kernel: &[f32], border: Border) {
    assert!(kernel.len() % 2 == 1 && values.len().is_multiple_of(width) && !matches!(border, Border::Constant(_)));
    let (height, radius) = (values.len() / width, kernel.len() / 2);
    // The input at each position of a strip, and memory for that and for its sums.
    let prepare = |length: usize| {
        let positions = -(radius as isize)..(length.next_multiple_of(BLOCK) + radius) as isize;
        let sources: Vec<_> = positions.map(|position| border.source(position, length).unwrap_or(0)).collect();
        let strip = vec![Lanes::default(); sources.len()];
        (sources, strip, vec![Lanes::default(); length.next_multiple_of(BLOCK)])
    };

    let (sources, mut strip, mut sums) = prepare(width);
    for rows in values.chunks_mut(LANES * width) {
        for (lane, row) in rows.chunks_exact(width).enumerate() {
            strip.iter_mut().zip(&sources).for_each(|(out, &x)| out.0[lane] = row[x]);
        }
        across(&strip, kernel, &mut sums);
        for (lane, row) in rows.chunks_exact_mut(width).enumerate() {
            row.iter_mut().zip(&sums).for_each(|(out, sum)| *out = sum.0[lane]);
        }
    }

    let (sources, mut strip, mut sums) = prepare(height);
    for left in (0..width).step_by(LANES) {
        let length = LANES.min(width - left);
        for (out, &y) in strip.iter_mut().zip(&sources) {
            copy(&values[y * width + left..][..length], &mut out.0[..length]);
        }
        down(&strip, &kernel[radius..], &mut sums);
        for (row, sum) in values.chunks_exact_mut(width).zip(&sums) {
            copy(&sum.0[..length], &mut row[left..][..length]);
        }
    }
}

/// All the lanes are copied without a call.
#[inline(always)]
fn copy(from: &[f32], to: &mut [f32]) {
    match (from.first_chunk::<LANES>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to.copy_from_slice(from),
    }
}

multiversion! {
    avx512 fn across(strip: &[Lanes], kernel: &[f32], out: &mut [Lanes]) {
        for (block, out) in out.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
            let mut sums = [Lanes::default(); BLOCK];
            for (values, &weight) in strip[block * BLOCK..].windows(BLOCK).zip(kernel) {
                for position in 0..BLOCK {
                    for lane in 0..LANES {
                        sums[position].0[lane] = values[position].0[lane].mul_add(weight, sums[position].0[lane]);
                    }
                }
            }
            *out = sums;
        }
    }
}

multiversion! {
    /// From the middle outwards, with the two values of each weight added first.
    avx512 fn down(strip: &[Lanes], half: &[f32], out: &mut [Lanes]) {
        for (block, out) in out.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
            let (middle, mut sums) = (block * BLOCK + half.len() - 1, [Lanes::default(); BLOCK]);
            for (sum, value) in sums.iter_mut().zip(&strip[middle..][..BLOCK]) {
                for lane in 0..LANES {
                    sum.0[lane] = value.0[lane].mul_add(half[0], 0.0);
                }
            }
            for (step, &weight) in half.iter().enumerate().skip(1) {
                let (above, below) = (&strip[middle - step..][..BLOCK], &strip[middle + step..][..BLOCK]);
                for position in 0..BLOCK {
                    for lane in 0..LANES {
                        let both = below[position].0[lane] + above[position].0[lane];
                        sums[position].0[lane] = both.mul_add(weight, sums[position].0[lane]);
                    }
                }
            }
            *out = sums;
        }
    }
}
