//! torchvision's `affine`, `rotate` and `perspective` of a tensor: torch's `grid_sample`, and a fill.

use stoker_kernels::image::{Image, Rect};

use super::torch_grid::TorchGrid;
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Sample, for_samples, samples};
use crate::shape::{Element, Shape};

/// The input gets a border this wide, so that no read needs a test.
const BORDER: usize = 2;

/// Of bytes or floats.
#[derive(Debug, Clone, PartialEq)]
pub struct TorchWarp {
    grid: TorchGrid,
    is_bilinear: bool,
    /// A value for each channel, or none. Bilinear sampling rounds differently with none than with zeros.
    fill: Vec<f32>,
}

/// Takes whether it is bilinear rather than nearest, the fill, and then the arguments of its grid.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (own, grid) = arguments.split_at_checked(2)?;
    let (is_bilinear, fill) = parse(own)?;
    Some(TorchWarp { grid: TorchGrid::read(grid)?, is_bilinear, fill }.into())
}

impl Operator for TorchWarp {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = samples(inputs).filter(|input| [0, input.channels].contains(&self.fill.len()))?;
        let range = if input.element == Element::U8 { 0.0..=255.0 } else { -1e30..=1e30 };
        self.fill.iter().all(|value| range.contains(value)).then(|| input.sized(self.grid.size.0, self.grid.size.1))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, _: Rect, inputs: &[Shape], _: usize) -> Rect {
        inputs[0].bounds()
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let mut out = call.output.allocate(call.region);
        let warp = if self.is_bilinear { bilinear } else { nearest };
        warp(call.output.element, self, &image, call.region, &mut out);
        out
    }
}

/// One plane, with a border of `value`.
fn bordered<S: Sample>(image: &Image, channel: usize, value: S) -> Vec<S> {
    let width = S::all(image.row(0, 0)).len();
    let mut plane = vec![value; (width + 2 * BORDER) * (image.height() + 2 * BORDER)];
    for (y, row) in plane.chunks_exact_mut(width + 2 * BORDER).skip(BORDER).take(image.height()).enumerate() {
        row[BORDER..][..width].copy_from_slice(S::all(image.row(channel, y)));
    }
    plane
}

/// From the grid's units to pixels.
#[inline(always)]
fn position(at: f32, length: usize) -> f32 {
    (at + 1.0).mul_add(length as f32 / 2.0, -0.5)
}

/// The index, with the border, of a whole position. One that lies further out moves into the border.
#[inline(always)]
fn index(at: f32, length: usize) -> u32 {
    let at = if at > -(BORDER as f32) { at } else { -(BORDER as f32) };
    let at = if at < length as f32 { at } else { length as f32 };
    // SAFETY: the comparisons leave a number between -2 and the length of a side.
    (unsafe { at.to_int_unchecked::<i32>() } + BORDER as i32) as u32
}

for_samples! {
    fn nearest<S>(warp: &TorchWarp, image: &Image, region: Rect, out: &mut Image) {
        let (width, height) = (S::all(image.row(0, 0)).len(), image.height());
        let fill = |channel: usize| S::rounded(warp.fill.get(channel).copied().unwrap_or(0.0));
        let planes = Vec::from_iter((0..image.channels()).map(|channel| bordered(image, channel, fill(channel))));
        let (mut across, mut down) = (vec![0.0; region.width], vec![0.0; region.width]);
        let mut offsets = vec![0; region.width];
        for y in 0..region.height {
            warp.grid.row(region.x, region.y + y, &mut across, &mut down);
            for ((offset, &x), &y) in offsets.iter_mut().zip(&across).zip(&down) {
                let (x, y) = (position(x, width).round_ties_even(), position(y, height).round_ties_even());
                *offset = index(y, height) * (width + 2 * BORDER) as u32 + index(x, width);
            }
            for (channel, plane) in planes.iter().enumerate() {
                for (out, &offset) in S::all_mut(out.row_mut(channel, y)).iter_mut().zip(&offsets) {
                    *out = plane[offset as usize];
                }
            }
        }
    }
}

/// Weighs the four neighbours, row by row, of a position that lies `east` and `south` of the first.
#[inline(always)]
fn weigh(values: [f32; 4], east: f32, south: f32) -> f32 {
    let (west, north) = (1.0 - east, 1.0 - south);
    let upper = values[1].mul_add(north * east, values[0] * (north * west));
    values[3].mul_add(south * east, values[2].mul_add(south * west, upper))
}

for_samples! {
    fn bilinear<S>(warp: &TorchWarp, image: &Image, region: Rect, out: &mut Image) {
        let (width, height, length) = (S::all(image.row(0, 0)).len(), image.height(), region.width);
        let planes = Vec::from_iter((0..image.channels()).map(|channel| bordered(image, channel, S::default())));
        let stride = width + 2 * BORDER;
        let [mut east, mut south, mut covered] = [(); 3].map(|()| vec![0.0; length]);
        let (east, south, covered) = (&mut east[..length], &mut south[..length], &mut covered[..length]);
        let (offsets, neighbours) = (&mut vec![0; length][..length], &mut vec![[S::default(); 4]; length][..length]);
        for y in 0..region.height {
            warp.grid.row(region.x, region.y + y, east, south);
            for at in 0..length {
                let (x, y) = (position(east[at], width), position(south[at], height));
                let (left, top) = (x.floor(), y.floor());
                (east[at], south[at]) = (x - left, y - top);
                offsets[at] = index(top, height) * stride as u32 + index(left, width);
                let one = |x: f32, y: f32| {
                    if (x >= 0.0) & (x < width as f32) & (y >= 0.0) & (y < height as f32) { 1.0 } else { 0.0 }
                };
                let ones = [one(left, top), one(left + 1.0, top), one(left, top + 1.0), one(left + 1.0, top + 1.0)];
                covered[at] = weigh(ones, east[at], south[at]);
            }
            for (channel, plane) in planes.iter().enumerate() {
                for (four, &offset) in neighbours.iter_mut().zip(&*offsets) {
                    let span = &plane[offset as usize..][..stride + 2];
                    four[..2].copy_from_slice(&span[..2]);
                    four[2..].copy_from_slice(&span[stride..]);
                }
                let (out, fill) = (&mut S::all_mut(out.row_mut(channel, y))[..length], warp.fill.get(channel).copied());
                for at in 0..length {
                    let [first, second, third, fourth] = neighbours[at];
                    let value = weigh([first.load(), second.load(), third.load(), fourth.load()], east[at], south[at]);
                    out[at] = S::rounded(fill.map_or(value, |fill| (value - fill) * covered[at] + fill));
                }
            }
        }
    }
}
