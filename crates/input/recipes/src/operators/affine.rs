//! Pillow's affine transform, which is also its rotation and its nearest-neighbour resize.

use stoker_kernels::cpu::truncate_double;
use stoker_kernels::image::geometry::{Border, pad};
use stoker_kernels::image::{Color, Image};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// How a pixel is read from between the source's pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
}

/// Output pixel (x, y) shows the source at (a·x + b·y + c, d·x + e·y + f).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Affine {
    /// The output's width and height.
    pub size: (usize, usize),
    /// a to f.
    pub matrix: [f64; 6],
    /// How the source is read.
    pub interpolation: Interpolation,
    /// What shows where the source doesn't reach.
    pub fill: Color,
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let ([width, height], matrix, interpolation, fill) = parse(arguments)?;
    let interpolation = match interpolation {
        "NEAREST" => Interpolation::Nearest,
        "BILINEAR" => Interpolation::Bilinear,
        "BICUBIC" => Interpolation::Bicubic,
        _ => return None,
    };
    Some(Affine { size: (width, height), matrix, interpolation, fill }.into())
}

impl Operator for Affine {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        // The coefficients, and the output's corners, must fit 16.16 fixed point with room to spare.
        let [a, b, c, d, e, f] = self.matrix.map(f64::abs);
        let (width, height) = (self.size.0 as f64 + 1.0, self.size.1 as f64 + 1.0);
        let is_in_range = a * width + b * height + c < 32000.0 && d * width + e * height + f < 32000.0;
        gray_or_rgb(inputs).filter(|_| is_in_range).map(|input| input.sized(self.size.0, self.size.1))
    }

    fn properties(&self) -> Properties {
        Properties::WHOLE.gray_if_alike(&self.fill)
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        out.planes_mut().zip(self.fill).for_each(|(plane, fill)| plane.fill(fill));
        match self.interpolation {
            Interpolation::Nearest if self.matrix[1] == 0.0 && self.matrix[3] == 0.0 => {
                scale_nearest(&image, self.matrix, &mut out);
            }
            Interpolation::Nearest => shear_nearest(&image, self.matrix, &mut out),
            smooth => interpolate(&image, self.matrix, smooth == Interpolation::Bicubic, &mut out),
        }
        out
    }
}

fn scale_nearest(image: &Image, [a, _, c, _, e, f]: [f64; 6], out: &mut Image) {
    // Positions accumulate, rounding errors included.
    let sources = |start: f64, step: f64, count: usize, length: usize| -> Vec<(usize, usize)> {
        let positions = std::iter::successors(Some(start + step * 0.5), |position| Some(position + step));
        let inside = (0..count).zip(positions).filter(|&(_, position)| position >= 0.0 && position < length as f64);
        inside.map(|(index, position)| (index, position as usize)).collect()
    };
    let (columns, rows) = (sources(c, a, out.width(), image.width()), sources(f, e, out.height(), image.height()));
    for channel in 0..image.channels() {
        for &(y, source_y) in &rows {
            let (from, to) = (image.row(channel, source_y), out.row_mut(channel, y));
            columns.iter().for_each(|&(x, source_x)| to[x] = from[source_x]);
        }
    }
}

fn shear_nearest(image: &Image, [a, b, c, d, e, f]: [f64; 6], out: &mut Image) {
    let [a, b, c, d, e, f] =
        [a, b, c + a * 0.5 + b * 0.5, d, e, f + d * 0.5 + e * 0.5].map(|value| (value * 65536.0 + 0.5).floor() as i64);
    let mut moves = Vec::with_capacity(out.width());
    for y in 0..out.height() {
        moves.clear();
        for x in 0..out.width() {
            let source_x = ((a * x as i64 + b * y as i64 + c) >> 16) as usize;
            let source_y = ((d * x as i64 + e * y as i64 + f) >> 16) as usize;
            if source_x < image.width() && source_y < image.height() {
                moves.push((x, source_y * image.width() + source_x));
            }
        }
        for (channel, from) in image.planes().enumerate() {
            let to = out.row_mut(channel, y);
            moves.iter().for_each(|&(x, source)| to[x] = from[source]);
        }
    }
}

/// The tap in one byte of a word of four neighbours.
#[inline(always)]
fn tap(word: u32, index: u32) -> i32 {
    (word >> (8 * index) & 255) as i32
}

#[inline(always)]
fn cubic([a, b, c, d]: [f64; 4], t: f64) -> f64 {
    b + t * ((c - a) + t * ((2.0 * (a - b) + c - d) + t * (b - a - c + d)))
}

/// [`cubic`] of four bytes, whose coefficients are exact as integers.
#[inline(always)]
fn cubic_of_bytes(word: u32, t: f64) -> f64 {
    let (a, b, c, d) = (tap(word, 0), tap(word, 1), tap(word, 2), tap(word, 3));
    f64::from(b) + t * (f64::from(c - a) + t * (f64::from(2 * (a - b) + c - d) + t * f64::from(b - a - c + d)))
}

#[inline(always)]
fn linear_of_bytes(word: u32, t: f64) -> f64 {
    f64::from(tap(word, 1)) + f64::from(tap(word, 2) - tap(word, 1)) * t
}

multiversion! {
    /// Gathers a run of pixels' neighbourhoods first, so that the arithmetic runs on whole vectors.
    fn interpolate(image: &Image, matrix: [f64; 6], bicubic: bool, out: &mut Image) {
        const RUN: usize = 32;
        let [a, b, c, d, e, f] = matrix;
        let padded = pad(image, [2; 4], Border::Edge);
        let (stride, width, height) = (padded.width(), image.width() as f64, image.height() as f64);
        let mut words = [[0u32; RUN]; 4];
        let (mut corners, mut across, mut down, mut values) = ([0usize; RUN], [0.0; RUN], [0.0; RUN], [0; RUN]);
        for y in 0..out.height() {
            let source = |x: usize| {
                let (x, y) = (f64::from(x as i32) + 0.5, y as f64 + 0.5);
                (a * x + b * y + c, d * x + e * y + f)
            };
            // Each coordinate is monotonic along a row, so the pixels that show the source are contiguous.
            let inside = |&x: &usize| (0.0..width).contains(&source(x).0) && (0.0..height).contains(&source(x).1);
            let (Some(first), Some(last)) = ((0..out.width()).find(inside), (0..out.width()).rfind(inside)) else {
                continue;
            };
            for start in (first..=last).step_by(RUN) {
                for lane in 0..RUN {
                    let (x, y) = source((start + lane).min(last));
                    let (left, top) = ((x - 0.5).floor(), (y - 0.5).floor());
                    (across[lane], down[lane]) = (x - 0.5 - left, y - 0.5 - top);
                    let corner = (top + 1.0) * stride as f64 + left + 1.0;
                    // SAFETY: the position is inside the image, so this is an index into the padded plane.
                    corners[lane] = unsafe { corner.to_int_unchecked::<i32>() } as usize;
                }
                for (channel, plane) in padded.planes().enumerate() {
                    for row in if bicubic { 0..4 } else { 1..3 } {
                        let plane = &plane[row * stride..];
                        for (word, &corner) in words[row].iter_mut().zip(&corners) {
                            *word = u32::from_le_bytes(plane[corner..corner + 4].try_into().unwrap());
                        }
                    }
                    if bicubic {
                        for lane in 0..RUN {
                            let row = |row: usize| cubic_of_bytes(words[row][lane], across[lane]);
                            values[lane] = truncate_double(cubic([row(0), row(1), row(2), row(3)], down[lane]));
                        }
                    } else {
                        for lane in 0..RUN {
                            let row = |row: usize| linear_of_bytes(words[row][lane], across[lane]);
                            values[lane] = truncate_double(row(1) + (row(2) - row(1)) * down[lane]);
                        }
                    }
                    let count = RUN.min(last + 1 - start);
                    out.row_mut(channel, y)[start..][..count].copy_from_slice(&values[..count]);
                }
            }
        }
    }
}
