//! Interpolates chroma and converts YCbCr to RGB, a line at a time.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::header::Header;
use crate::image::interleave::merge;
use crate::image::{Image, Rect};

/// The pixels that a loop takes at once. Every line has this many to spare, so that no loop has a remainder.
const SPAN: usize = 64;

/// Where a region's pixels go.
pub enum Canvas<'a> {
    /// An image of its size.
    Planar(&'a mut Image),
    /// Its rows. Each of a pixel's up to four bytes is the channel that `order` names, and gray stands for any channel.
    #[allow(missing_docs)]
    Interleaved { out: &'a mut [u8], order: &'a [usize] },
}

/// One component's samples for the two latest rows of MCUs (the groups of blocks that a scan interleaves).
pub(super) struct Strip {
    /// Each row starts after a margin.
    samples: Vec<u8>,
    pub stride: usize,
    rows: usize,
    /// How many samples of a row are in the image.
    shown: usize,
}

impl Strip {
    const MARGIN: usize = 32;

    pub fn new(width: usize, shown: usize, rows: usize) -> Self {
        let stride = width + Self::MARGIN;
        Self { samples: vec![0; Self::MARGIN + stride * rows + SPAN], stride, rows, shown: shown.min(width) }
    }

    fn start(&self, y: usize) -> usize {
        Self::MARGIN + (y & (self.rows - 1)) * self.stride
    }

    /// From the sample before `x`, and on past the row's end.
    fn before(&self, x: usize, y: usize) -> &[u8] {
        &self.samples[self.start(y) + x - 1..]
    }

    pub fn rows_from(&mut self, y: usize) -> &mut [u8] {
        let start = self.start(y);
        &mut self.samples[start..]
    }

    /// Repeats the first and last sample of 8 rows. Where those are not the image's, no pixel of the region shows it.
    pub fn repeat_edges(&mut self, y: usize) {
        for y in y..y + 8 {
            let start = self.start(y);
            self.samples[start - 1] = self.samples[start];
            self.samples[start + self.shown] = self.samples[start + self.shown - 1];
        }
    }
}

/// Chroma for one line, at half its width. It is interpolated by weighing the nearer sample 3 to 1 along each axis.
struct Halved<'a> {
    /// For Cb and Cr, the nearer row and the farther, from the sample before the first pixel's.
    rows: [[&'a [u8]; 2]; 2],
    /// Whether the first pixel is the second of its sample.
    starts_odd: bool,
    /// For even and odd pixels. Rounding alternates, so that it has no bias.
    bias: [u16; 2],
}

pub(super) struct Painter<'a> {
    canvas: Canvas<'a>,
    lines: Lines,
    rgb: [Vec<u8>; 3],
}

/// Makes the region's lines in colour.
struct Lines {
    region: Rect,
    sampling: (usize, usize),
    chroma_height: usize,
    /// The region's first column in luma's strip.
    first: usize,
    chroma: [Vec<u8>; 2],
}

impl<'a> Painter<'a> {
    /// The strips start at the image column `origin`.
    pub fn new(header: &Header, region: Rect, origin: usize, canvas: Canvas<'a>) -> Self {
        let (sampling, line) = (header.sampling, || vec![0; region.width.next_multiple_of(SPAN) + 2]);
        let (chroma_height, first) = (header.height.div_ceil(sampling.1), region.x - origin);
        let lines = Lines { region, sampling, chroma_height, first, chroma: [line(), line()] };
        Self { canvas, lines, rgb: [line(), line(), line()] }
    }

    /// Writes the region's part of image line `y`.
    pub fn paint(&mut self, strips: &[Strip], y: usize) {
        let (width, row) = (self.lines.region.width, y - self.lines.region.y);
        let mut channels = [&strips[0].before(self.lines.first, y)[1..]; 3];
        if let [_, cb, cr] = strips {
            let length = width.next_multiple_of(SPAN);
            // What runs past the row's end lands on later rows.
            if let Canvas::Planar(image) = &mut self.canvas
                && row * width + length <= image.area()
            {
                let to = image.rgb_mut().map(|plane| &mut plane[row * width..][..length]);
                return self.lines.convert(&channels[0][..length], [cb, cr], y, to);
            }
            self.lines.convert(
                &channels[0][..length],
                [cb, cr],
                y,
                self.rgb.each_mut().map(|line| &mut line[..length]),
            );
            channels = self.rgb.each_ref().map(|line| &line[..]);
        }
        match &mut self.canvas {
            Canvas::Planar(image) => {
                for (index, line) in channels[..strips.len()].iter().enumerate() {
                    image.row_mut(index, row).copy_from_slice(&line[..width]);
                }
            }
            Canvas::Interleaved { out, order } => {
                let lines: [_; 4] = std::array::from_fn(|index| channels[order.get(index).copied().unwrap_or(0)]);
                merge(&lines[..order.len()], &mut out[row * width * order.len()..][..width * order.len()]);
            }
        }
    }
}

impl Lines {
    fn convert(&mut self, luma: &[u8], strips: [&Strip; 2], y: usize, to: [&mut [u8]; 3]) {
        let ((across, down), length) = (self.sampling, luma.len());
        let near = y >> (down - 1);
        let far = match (down, y % 2) {
            (1, _) => near,
            (_, 0) => near.saturating_sub(1),
            _ => (near + 1).min(self.chroma_height - 1),
        };
        let rows = strips.map(|strip| [near, far].map(|y| strip.before(self.first >> (across - 1), y)));
        let mut skipped = 0;
        match (across, down) {
            (1, 1) => return to_rgb([luma, &rows[0][0][1..=length], &rows[1][0][1..=length]], to),
            (1, _) => {
                for ([near, far], out) in rows.into_iter().zip(&mut self.chroma) {
                    for ((out, &near), &far) in out[..length].iter_mut().zip(&near[1..]).zip(&far[1..]) {
                        *out = ((3 * u16::from(near) + u16::from(far) + 1 + y as u16 % 2) >> 2) as u8;
                    }
                }
            }
            _ => {
                let chroma =
                    Halved { rows, starts_odd: self.first % 2 == 1, bias: if down == 2 { [8, 7] } else { [4, 8] } };
                #[cfg(target_arch = "x86_64")]
                if crate::cpu::avx2() {
                    let convert =
                        if crate::cpu::avx512() { x86::avx512::halved_to_rgb } else { x86::avx2::halved_to_rgb };
                    // SAFETY: its instructions are present.
                    return unsafe { convert(luma, &chroma, to) };
                }
                chroma.rows.into_iter().zip(&mut self.chroma).for_each(|(rows, out)| widen(rows, chroma.bias, out));
                skipped = usize::from(chroma.starts_odd);
            }
        }
        to_rgb([luma, &self.chroma[0][skipped..][..length], &self.chroma[1][skipped..][..length]], to);
    }
}

fn widen(rows: [&[u8]; 2], bias: [u16; 2], out: &mut [u8]) {
    let pairs = out.as_chunks_mut().0;
    let [near, far] = rows.map(|row| &row[..pairs.len() + 2]);
    for (x, pair) in pairs.iter_mut().enumerate() {
        let [before, here, next] = [x, x + 1, x + 2].map(|x| 3 * u16::from(near[x]) + u16::from(far[x]));
        *pair = [((3 * here + before + bias[0]) >> 4) as u8, ((3 * here + next + bias[1]) >> 4) as u8];
    }
}

/// libjpeg's weights are 16-bit fractions. Their whole parts are added apart, so that the rest fits 16 bits.
const RED: i16 = 26345;
const GREEN: [i16; 2] = [-22554, 18734];
const BLUE: i16 = -14942;

/// The lines have one length, which is a multiple of [`SPAN`].
fn to_rgb(from: [&[u8]; 3], to: [&mut [u8]; 3]) {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::avx2() {
        // SAFETY: the instructions are present.
        return unsafe {
            if crate::cpu::avx512() { x86::avx512::to_rgb(from, to) } else { x86::avx2::to_rgb(from, to) }
        };
    }
    #[cfg(target_arch = "aarch64")]
    if crate::cpu::neon() {
        // SAFETY: NEON is present.
        return unsafe { neon::to_rgb(from, to) };
    }
    let length = from[0].len();
    let ([luma, cb, cr], [red, green, blue]) = (from.map(|line| &line[..length]), to.map(|line| &mut line[..length]));
    let scale = |value: i16, fraction: i16| ((i32::from(value) * i32::from(fraction) + 32768) >> 16) as i16;
    for x in 0..length {
        let (y, cb, cr) = (i16::from(luma[x]), i16::from(cb[x]) - 128, i16::from(cr[x]) - 128);
        let mixed = (i32::from(cb) * i32::from(GREEN[0]) + i32::from(cr) * i32::from(GREEN[1]) + 32768) >> 16;
        red[x] = (y + cr + scale(cr, RED)).clamp(0, 255) as u8;
        green[x] = (y - cr + mixed as i16).clamp(0, 255) as u8;
        blue[x] = (y + 2 * cb + scale(cb, BLUE)).clamp(0, 255) as u8;
    }
}
