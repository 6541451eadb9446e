//! `cv2.warpAffine` that only scales and shifts, with a constant border, in the builds that give it to Intel's IPP.
//!
//! IPP finds positions in doubles, and interpolates in floats, across and then down. Two things depend on how it
//! divides the work: the last bits of a position, and the order of the passes next to the input's edges. So the few
//! pixels that either could affect are computed each way, and the image is left to OpenCV if any comes out differently.

use std::ops::Range;

use stoker_kernels::codec::Unusual;
use stoker_kernels::image::{Color, Image, Rect};
use stoker_kernels::multiversion;
use stoker_kernels::opencv::resize::{Across, Taps};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Samples its input on a grid.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct IppScale {
    /// Across, and down.
    axes: [Axis; 2],
    fill: Color,
}

/// Where the outputs lie in the input.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Axis {
    length: usize,
    step: f64,
    start: f64,
}

/// The input at or before a position, and the weight of the next.
#[derive(Clone, Copy, PartialEq)]
struct Place(isize, f32);

/// One column or row of the output.
#[derive(Clone, Copy)]
struct Line {
    place: Place,
    /// The least and the greatest that IPP might find.
    ends: [Place; 2],
    is_near_edge: bool,
}

impl Place {
    fn at(position: f64) -> Self {
        let whole = position as isize;
        let index = whole - isize::from(whole as f64 > position);
        Self(index, (position - index as f64) as f32)
    }
}

impl Axis {
    fn position(self, index: usize) -> f64 {
        index as f64 * self.step + self.start
    }

    /// The most that a position is off if each is the last plus the step.
    fn drift(self) -> f64 {
        let largest = self.position(self.length).abs().max(self.start.abs()).max(1.0);
        largest * (self.length + 16) as f64 * f64::EPSILON / 2.0
    }

    fn lines(self, outputs: Range<usize>, inputs: usize) -> Vec<Line> {
        let (drift, margin, last) = (self.drift(), self.step.max(1.0), inputs as f64 - 1.0);
        let line = |position: f64| Line {
            place: Place::at(position),
            ends: [position - drift, position + drift].map(Place::at),
            is_near_edge: (-1.0..=margin).contains(&position) || (last - margin..=last + 1.0).contains(&position),
        };
        outputs.map(|index| line(self.position(index))).collect()
    }

    /// The first of the `inputs` that some outputs read, and how many.
    fn reach(self, outputs: Range<usize>, inputs: usize) -> (usize, usize) {
        let ends = [self.position(outputs.start) - 1.0, self.position(outputs.end - 1) + 2.0];
        let [first, last] = ends.map(|position| (position as usize).min(inputs - 1));
        (first, last - first + 1)
    }
}

/// Takes the size; the step and the start across, and then down; and the border's colour.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let ([width, height], [across, left, down, top], fill): ([usize; 2], [f64; 4], Color) = parse(arguments)?;
    let axes = [Axis { length: width, step: across, start: left }, Axis { length: height, step: down, start: top }];
    let is_usual = |axis: &Axis| axis.step > 0.01 && axis.start > -30_000.0 && axis.position(axis.length) < 30_000.0;
    axes.iter().all(is_usual).then(|| IppScale { axes, fill }.into())
}

/// What is at hand of the input, and the lines that are to be made of it.
struct Grid<'a> {
    image: &'a Image,
    corner: (isize, isize),
    fill: Color,
    columns: Vec<Line>,
    rows: Vec<Line>,
}

impl IppScale {
    fn grid<'a>(&self, image: &'a Image, call: &Call) -> Grid<'a> {
        let (region, input, held) = (call.region, call.inputs[0], self.needs(call.region, call.inputs, 0));
        Grid {
            image,
            corner: (held.x as isize, held.y as isize),
            fill: self.fill,
            columns: self.axes[0].lines(region.x..region.right(), input.width),
            rows: self.axes[1].lines(region.y..region.bottom(), input.height),
        }
    }
}

impl Operator for IppScale {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = gray_or_rgb(inputs).filter(|input| input.width.min(input.height) > 1)?;
        Some(input.sized(self.axes[0].length, self.axes[1].length))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let (x, width) = self.axes[0].reach(region.x..region.right(), inputs[0].width);
        let (y, height) = self.axes[1].reach(region.y..region.bottom(), inputs[0].height);
        Rect { x, y, width, height }
    }

    fn check(&self, image: &Image, call: &Call) -> Result<(), Unusual> {
        if is_certain(&self.grid(image, call)) { Ok(()) } else { Err(Unusual("warp that IPP may round either way")) }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let (grid, mut out) = (self.grid(&image, call), call.output.allocate(call.region));
        // Each row is copied between two pixels of the border.
        let mut row = vec![0; image.width() + 2];
        let slot = |index: isize| (index - grid.corner.0 + 1).clamp(0, image.width() as isize + 1) as usize;
        let [firsts, differences] = [[1, 0], [-1, 1]].map(|factors| {
            let taps = |line: &Line| Taps::whole([line.place.0, line.place.0 + 1].map(slot), factors);
            Vec::from_iter(grid.columns.iter().map(taps))
        });
        let passes = [&firsts, &differences].map(|taps| Across::new(taps, row.len()));
        let weights = Vec::from_iter(grid.columns.iter().map(|line| line.place.1));
        let mut sums = [(); 2].map(|()| passes[0].room());
        let mut levels = [(); 2].map(|()| vec![0.0; weights.len()]);
        for (channel, plane) in out.planes_mut().enumerate() {
            // Neighbouring rows differ in parity, so that decides where each one's levels are kept.
            let mut held = [isize::MIN; 2];
            let parity = |y: isize| (y & 1) as usize;
            for (&Line { place: Place(top, weight), .. }, out) in grid.rows.iter().zip(plane.chunks_mut(weights.len()))
            {
                for y in [top, top + 1].into_iter().filter(|&y| std::mem::replace(&mut held[parity(y)], y) != y) {
                    let Some(values) = grid.row(channel, y) else {
                        levels[parity(y)].fill(self.fill[channel].into());
                        continue;
                    };
                    (row[0], row[values.len() + 1]) = (self.fill[channel], self.fill[channel]);
                    row[1..=values.len()].copy_from_slice(values);
                    passes.iter().zip(&mut sums).for_each(|(pass, sums)| pass.apply(&row, sums));
                    across(&sums[0], &sums[1], &weights, &mut levels[parity(y)]);
                }
                down(&levels[parity(top)], &levels[parity(top + 1)], weight, out);
            }
        }
        out
    }
}

#[inline(always)]
fn between(first: f32, second: f32, weight: f32) -> f32 {
    (second - first).mul_add(weight, first)
}

/// Adding this to a small float rounds it, and leaves the whole number in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn byte(level: f32) -> u8 {
    (level + ROUNDER).to_bits() as u8
}

multiversion! {
    avx512 fn across(firsts: &[i16], differences: &[i16], weights: &[f32], levels: &mut [f32]) {
        for (((level, &first), &difference), &weight) in levels.iter_mut().zip(firsts).zip(differences).zip(weights) {
            *level = f32::from(difference).mul_add(weight, first.into());
        }
    }
}

multiversion! {
    avx512 fn down(upper: &[f32], lower: &[f32], weight: f32, out: &mut [u8]) {
        for ((out, &upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
            *out = byte(between(upper, lower, weight));
        }
    }
}

impl Grid<'_> {
    #[inline(always)]
    fn row(&self, channel: usize, y: isize) -> Option<&[u8]> {
        let y = (y - self.corner.1) as usize;
        (y < self.image.height()).then(|| self.image.row(channel, y))
    }

    #[inline(always)]
    fn value(&self, channel: usize, x: isize, y: isize) -> f32 {
        let Some(row) = self.row(channel, y) else { return self.fill[channel].into() };
        (*row.get((x - self.corner.0) as usize).unwrap_or(&self.fill[channel])).into()
    }

    /// One value before it is rounded: across and then down, and the other way.
    #[inline(always)]
    fn levels(&self, channel: usize, Place(x, right): Place, Place(y, lower): Place) -> [f32; 2] {
        let (a, b) = (self.value(channel, x, y), self.value(channel, x + 1, y));
        let (c, d) = (self.value(channel, x, y + 1), self.value(channel, x + 1, y + 1));
        [
            between(between(a, b, right), between(c, d, right), lower),
            between(between(a, c, lower), between(b, d, lower), right),
        ]
    }

    #[inline(always)]
    fn agrees(&self, channel: usize, column: &Line, row: &Line) -> bool {
        let [level, _] = self.levels(channel, column.place, row.place);
        (level - (level + ROUNDER - ROUNDER)).abs() < 0.499 || self.agrees_at_tie(channel, column, row, byte(level))
    }

    #[cold]
    fn agrees_at_tie(&self, channel: usize, column: &Line, row: &Line, value: u8) -> bool {
        let orders = if column.is_near_edge || row.is_near_edge { 2 } else { 1 };
        let places = |line: &Line| [line.ends[0], line.place, line.ends[1]];
        let agrees = |x, y| self.levels(channel, x, y)[..orders].iter().all(|&level| byte(level) == value);
        places(column).into_iter().all(|x| places(row).into_iter().all(|y| agrees(x, y)))
    }
}

multiversion! {
    fn is_certain(grid: &Grid) -> bool {
        let is_doubtful = |line: &Line| line.is_near_edge || line.ends[0] != line.ends[1];
        let doubtful = Vec::from_iter(grid.columns.iter().copied().filter(is_doubtful));
        for channel in 0..grid.image.channels() {
            for row in &grid.rows {
                for column in if is_doubtful(row) { &grid.columns } else { &doubtful } {
                    if !grid.agrees(channel, column, row) {
                        return false;
                    }
                }
            }
        }
        true
    }
}
