//! Pillow's `BoxBlur`.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, Reach, gray_or_rgb};
use crate::shape::Shape;

/// The largest radius: each pixel costs time in proportion to it, and a window's sum must fit 16 bits.
const MAX_RADIUS: f32 = 32.0;

/// Blurs across and then down, repeating the edges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BoxBlur {
    /// Across and down. A radius of 0 leaves its axis alone.
    pub radii: [f32; 2],
    /// How many times each axis is blurred.
    pub passes: usize,
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(radii,)| BoxBlur { radii, passes: 1 }.into())
}

impl Operator for BoxBlur {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs).filter(|_| self.radii.iter().all(|radius| (0.0..=MAX_RADIUS).contains(radius)))
    }

    fn properties(&self) -> Properties {
        let margin = self.passes * (self.radii[0].max(self.radii[1]) as usize + 1);
        Properties { reach: Reach::Margin(margin), gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        let Self { radii: [across, down], passes } = *self;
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
        image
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
