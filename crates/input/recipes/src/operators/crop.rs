//! Pillow's `crop`: a window on an image, which may reach outside it.

use stoker_kernels::image::geometry::{Border, pad};
use stoker_kernels::image::{Color, Image, Rect};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// One that stays inside takes any type, and only tells its input which region to make. One that is filled with zeros
/// takes any type too, in up to three channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crop {
    /// The position in the input of its first pixel.
    pub corner: (isize, isize),
    /// Its width and height.
    pub size: (usize, usize),
    /// What shows outside the input.
    pub fill: Color,
}

impl Crop {
    /// To this part of the input.
    pub fn to(rect: Rect) -> Self {
        Self { corner: (rect.x as isize, rect.y as isize), size: (rect.width, rect.height), fill: [0; 3] }
    }

    /// The part of `region` that shows the input, in the input's coordinates and then relative to `region`.
    pub(super) fn overlap(&self, region: Rect, input: Shape) -> Option<(Rect, Rect)> {
        let (left, top) = (self.corner.0 + region.x as isize, self.corner.1 + region.y as isize);
        let clip = |start: isize, length: usize, most: usize| {
            let [first, end] = [start, start + length as isize].map(|at| at.clamp(0, most as isize) as usize);
            (first < end).then_some((first, end - first))
        };
        let ((x, width), (y, height)) =
            (clip(left, region.width, input.width)?, clip(top, region.height, input.height)?);
        let shown = Rect { x, y, width, height };
        Some((shown, Rect { x: (x as isize - left) as usize, y: (y as isize - top) as usize, ..shown }))
    }
}

/// Takes the left, top, right and bottom.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (corners,): ([i32; 4],) = parse(arguments)?;
    let [left, top, right, bottom] = corners.map(|side| side as isize);
    let size = ((right - left).try_into().ok()?, (bottom - top).try_into().ok()?);
    Some(Crop { corner: (left, top), size, fill: [0; 3] }.into())
}

impl Operator for Crop {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let (input, whole) = (single(inputs)?, Rect::of_size(self.size.0, self.size.1));
        let is_inside = self.overlap(whole, input).is_some_and(|(_, within)| within == whole);
        let can_fill = input.is_gray_or_rgb() || (self.fill == [0; 3] && input.channels <= 3);
        (is_inside || can_fill).then(|| input.sized(whole.width, whole.height))
    }

    fn properties(&self) -> Properties {
        Properties { is_cheap: true, ..Properties::EXACT }.gray_if_alike(&self.fill)
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        self.overlap(region, inputs[0]).map_or(Rect::of_size(1, 1), |(shown, _)| shown)
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let Some((_, within)) = self.overlap(call.region, call.inputs[0]) else {
            let mut out = call.output.allocate(call.region);
            out.planes_mut().zip(self.fill).for_each(|(plane, fill)| plane.fill(fill));
            return out;
        };
        let (within, whole) = (call.output.in_planes(within), call.output.in_planes(call.region));
        let sides = [within.x, within.y, whole.width - within.right(), whole.height - within.bottom()];
        if sides == [0; 4] { image } else { pad(&image, sides, Border::Constant(self.fill)) }
    }
}
