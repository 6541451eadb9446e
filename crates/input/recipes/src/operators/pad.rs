//! `ImageOps.expand`, and torchvision's `pad` from the edges.

use stoker_kernels::image::geometry::{Border, pad};
use stoker_kernels::image::{Color, Image, Rect};

use super::crop::Crop;
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Adds a border.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pad {
    /// In pixels: left, top, right and bottom.
    pub sides: [usize; 4],
    /// What it holds.
    pub border: Border,
}

impl Pad {
    fn size(&self, input: Shape) -> (usize, usize) {
        let [left, top, right, bottom] = self.sides;
        (left + input.width + right, top + input.height + bottom)
    }

    /// A border of one colour is a crop that reaches outside, and can be made a region at a time.
    fn as_crop(&self, input: Shape) -> Option<Crop> {
        let Border::Constant(fill) = self.border else { return None };
        Some(Crop { corner: (-(self.sides[0] as isize), -(self.sides[1] as isize)), size: self.size(input), fill })
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (sides, mode, fill) = parse(arguments)?;
    Some(Pad { sides, border: border(mode, fill)? }.into())
}

/// The border that NumPy knows by this name.
pub fn border(mode: &str, fill: Color) -> Option<Border> {
    Some(match mode {
        "constant" => Border::Constant(fill),
        "edge" => Border::Edge,
        "reflect" => Border::Reflect,
        "symmetric" => Border::Symmetric,
        _ => return None,
    })
}

impl Operator for Pad {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = gray_or_rgb(inputs)?;
        let (width, height) = self.size(input);
        Some(input.sized(width, height))
    }

    fn properties(&self) -> Properties {
        match &self.border {
            Border::Constant(fill) => Properties { is_cheap: true, ..Properties::EXACT }.gray_if_alike(fill),
            _ => Properties { gray: Gray::Kept, ..Properties::WHOLE },
        }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], index: usize) -> Rect {
        self.as_crop(inputs[0]).map_or(inputs[0].bounds(), |crop| crop.needs(region, inputs, index))
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        match self.as_crop(call.inputs[0]) {
            Some(crop) => crop.compute(image, call),
            None => pad(&image, self.sides, self.border),
        }
    }
}
