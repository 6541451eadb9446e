//! Pillow's `BoxBlur`, and its `GaussianBlur`, which is three box blurs.

use super::Image;
use crate::cpu::multiversion;

/// The largest radius: each pixel costs time in proportion to it, and a window's sum must fit 16 bits.
pub const MAX_RADIUS: f32 = 32.0;

/// The radius of the box whose three passes have the variance of a Gaussian (Gwosdek et al., 2011).
pub fn radius_for_gaussian(sigma: f32) -> f32 {
    let variance = sigma * sigma / 3.0;
    let length = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
    let whole = ((f64::from(length) - 1.0) / 2.0).floor() as f32;
    let excess = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance);
    whole + excess / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)))
}

/// Blurs across `passes` times and then down, repeating the edges. A radius of 0 leaves its axis alone.
pub fn box_blur(image: &mut Image, (across, down): (f32, f32), passes: usize) {
    let (width, height) = (image.width(), image.height());
    let mut sums = vec![0; width];
    let mut before = Vec::new();
    for plane in image.planes_mut() {
        for _ in 0..if across > 0.0 { passes } else { 0 } {
            for row in plane.chunks_exact_mut(width) {
                surround(row, 1, across, &mut before);
                blur_line(&before, 1, across, &mut sums, row);
            }
        }
        for _ in 0..if down > 0.0 { passes } else { 0 } {
            surround(plane, width, down, &mut before);
            for y in 0..height {
                blur_line(&before[y * width..], width, down, &mut sums, &mut plane[y * width..][..width]);
            }
        }
    }
}

/// Copies `values`, with its first and last `step` repeated as far as the window reaches.
fn surround(values: &[u8], step: usize, radius: f32, out: &mut Vec<u8>) {
    out.clear();
    (0..=radius as usize).for_each(|_| out.extend_from_slice(&values[..step]));
    out.extend_from_slice(values);
    (0..=radius as usize).for_each(|_| out.extend_from_slice(&values[values.len() - step..]));
}

multiversion! {
    /// The window's whole pixels share one 24-bit weight, and the two at its ends share what is left.
    fn blur_line(source: &[u8], step: usize, radius: f32, sums: &mut [u16], out: &mut [u8]) {
        let whole = 2 * radius as usize + 1;
        let inner = ((1 << 24) as f32 / (radius * 2.0 + 1.0)) as u32;
        let outer = (1u32 << 24).wrapping_sub(whole as u32 * inner) / 2;
        sums.fill(0);
        for tap in 1..=whole {
            for (sum, &value) in sums.iter_mut().zip(&source[tap * step..]) {
                *sum += u16::from(value);
            }
        }
        let ends = source.iter().zip(&source[(whole + 1) * step..]);
        for ((out, &sum), (&first, &last)) in out.iter_mut().zip(&*sums).zip(ends) {
            let ends = (u32::from(first) + u32::from(last)).wrapping_mul(outer);
            *out = ((u32::from(sum) * inner).wrapping_add(ends).wrapping_add(1 << 23) >> 24) as u8;
        }
    }
}
