//! Interpolates chroma and converts YCbCr to RGB, a line at a time.

use super::header::Header;
use crate::cpu::in_spans;
use crate::image::{Image, Rect};
use crate::multiversion;

/// One component's samples for the two latest rows of MCUs (the groups of blocks that a scan interleaves).
pub(super) struct Strip {
    pub samples: Vec<u8>,
    pub stride: usize,
    pub rows: usize,
}

impl Strip {
    fn row(&self, y: usize) -> &[u8] {
        &self.samples[(y & (self.rows - 1)) * self.stride..][..self.stride]
    }

    pub fn rows_from(&mut self, y: usize) -> &mut [u8] {
        &mut self.samples[(y & (self.rows - 1)) * self.stride..]
    }
}

pub(super) struct Painter {
    region: Rect,
    sampling: (usize, usize),
    chroma_size: (usize, usize),
    /// The image column at which the strips start.
    origin: usize,
    /// A line of chroma after vertical interpolation, times 4, with a neighbour at each end.
    blended: Vec<u16>,
    chroma: [Vec<u8>; 2],
}

impl Painter {
    pub fn new(header: &Header, region: Rect, origin: usize) -> Self {
        let (across, down) = header.sampling;
        let samples = region.right().div_ceil(across) - region.x / across;
        Self {
            region,
            sampling: header.sampling,
            chroma_size: (header.width.div_ceil(across), header.height.div_ceil(down)),
            origin,
            blended: vec![0; samples + 2],
            chroma: [(); 2].map(|()| vec![0; samples * across]),
        }
    }

    /// Writes the region's part of image line `y`.
    pub fn paint(&mut self, strips: &[Strip], y: usize, image: &mut Image) {
        let Rect { x, width, .. } = self.region;
        let line = |component: usize| &strips[component].row(y)[x - self.origin..][..width];
        let (luma, start) = (line(0), (y - self.region.y) * width);
        if strips.len() == 1 {
            return image.plane_mut(0)[start..][..width].copy_from_slice(luma);
        }
        let [red, green, blue] = image.rgb_mut().map(|plane| &mut plane[start..][..width]);
        if self.sampling == (1, 1) {
            return to_rgb(luma, line(1), line(2), red, green, blue);
        }
        for channel in 0..2 {
            self.interpolate(&strips[channel + 1], y, channel);
        }
        let skipped = x % self.sampling.0;
        to_rgb(luma, &self.chroma[0][skipped..], &self.chroma[1][skipped..], red, green, blue);
    }

    /// Weighs the nearer sample 3 to 1 along each subsampled axis. Rounding alternates, so that it has no bias.
    fn interpolate(&mut self, strip: &Strip, y: usize, channel: usize) {
        let (across, down) = self.sampling;
        let near = y / down;
        let far = match (down, y % 2) {
            (1, _) => near,
            (_, 0) => near.saturating_sub(1),
            _ => (near + 1).min(self.chroma_size.1 - 1),
        };
        let (near, far) = (strip.row(near), strip.row(far));
        let (first, count) = ((self.region.x - self.origin) / across, self.blended.len() - 2);
        blend(&near[first..], &far[first..], &mut self.blended[1..=count]);
        if across == 1 {
            return narrow(&self.blended[1..], 1 + y as u16 % 2, &mut self.chroma[channel]);
        }
        // Beyond the image the edge repeats. Beyond the strip only pixels outside the region are affected.
        let last = (self.chroma_size.0 - self.origin / 2).min(strip.stride) - 1;
        let at = |index: usize| 3 * u16::from(near[index]) + u16::from(far[index]);
        self.blended[0] = at(first.saturating_sub(1));
        self.blended[count + 1] = at((first + count).min(last));
        widen(&self.blended, if down == 2 { [8, 7] } else { [4, 8] }, &mut self.chroma[channel]);
    }
}

multiversion! {
    fn blend(near: &[u8], far: &[u8], out: &mut [u16]) {
        in_spans(out.len(), #[inline(always)] |at, count| {
            let (near, far) = (&near[at..][..count], &far[at..][..count]);
            for ((out, &near), &far) in out[at..][..count].iter_mut().zip(near).zip(far) {
                *out = 3 * u16::from(near) + u16::from(far);
            }
        });
    }
}

multiversion! {
    fn narrow(blended: &[u16], bias: u16, out: &mut [u8]) {
        for (out, &value) in out.iter_mut().zip(blended) {
            *out = ((value + bias) >> 2) as u8;
        }
    }
}

multiversion! {
    fn widen(blended: &[u16], bias: [u16; 2], out: &mut [u8]) {
        in_spans(blended.len() - 2, #[inline(always)] |at, count| {
            let (blended, pairs) = (&blended[at..][..count + 2], &mut out.as_chunks_mut().0[at..][..count]);
            for (x, pair) in pairs.iter_mut().enumerate() {
                let near = 3 * blended[x + 1];
                let (even, odd) = ((near + blended[x] + bias[0]) >> 4, (near + blended[x + 2] + bias[1]) >> 4);
                *pair = (even | odd << 8).to_le_bytes();
            }
        });
    }
}

multiversion! {
    fn to_rgb(luma: &[u8], cb: &[u8], cr: &[u8], red: &mut [u8], green: &mut [u8], blue: &mut [u8]) {
        // The weights are 16-bit fractions. Their whole parts are added apart, so that the rest fits 16 bits.
        let scale = |value: i16, fraction: i16| (((i32::from(2 * value) * i32::from(fraction)) >> 16) as i16 + 1) >> 1;
        in_spans(luma.len(), #[inline(always)] |at, count| {
            let (luma, cb, cr) = (&luma[at..][..count], &cb[at..][..count], &cr[at..][..count]);
            let (red, green, blue) = (&mut red[at..][..count], &mut green[at..][..count], &mut blue[at..][..count]);
            for x in 0..count {
                let (y, cb, cr) = (i16::from(luma[x]), i16::from(cb[x]) - 128, i16::from(cr[x]) - 128);
                let mixed = ((i32::from(cb) * -22554 + i32::from(cr) * 18734 + 32768) >> 16) as i16;
                red[x] = (y + cr + scale(cr, 26345)).clamp(0, 255) as u8;
                green[x] = (y - cr + mixed).clamp(0, 255) as u8;
                blue[x] = (y + 2 * cb + scale(cb, -14942)).clamp(0, 255) as u8;
            }
        });
    }
}
