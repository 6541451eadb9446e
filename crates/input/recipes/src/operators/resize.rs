//! Pillow's `resize`.

use stoker_kernels::image::resize::{Axis, Filter, Resampling};
use stoker_kernels::image::{Image, Rect};

use super::affine::{Affine, Interpolation};
use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, gray_or_rgb};
use crate::shape::Shape;

/// Stretches part of an image to a new size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Resize {
    /// The output's width and height.
    pub size: (usize, usize),
    /// With none, it takes the nearest pixel.
    pub filter: Option<Filter>,
    /// The left, top, right and bottom of the part.
    pub corners: [f32; 4],
    /// The order of the passes, which shows in the last bit and depends on Pillow's version.
    pub down_first: bool,
}

/// What a resize comes to.
enum Method {
    Crop(Rect),
    Nearest(Affine),
    Filter(Resampling),
}

impl Resize {
    fn method(&self, input: Shape) -> Option<Method> {
        let Self { size, filter, corners: [left, top, right, bottom], down_first } = *self;
        let across = Axis::new(filter.unwrap_or(Filter::Box), input.width, (left, right), size.0)?;
        let down = Axis::new(filter.unwrap_or(Filter::Box), input.height, (top, bottom), size.1)?;
        let (width, height) = (right - left, bottom - top);
        Some(if filter.is_none() {
            let (step_x, step_y) = (f64::from(width) / size.0 as f64, f64::from(height) / size.1 as f64);
            let matrix = [step_x, 0.0, left.into(), 0.0, step_y, top.into()];
            Method::Nearest(Affine { size, matrix, interpolation: Interpolation::Nearest, fill: [0; 3] })
        } else if left.fract() == 0.0 && top.fract() == 0.0 && (width, height) == (size.0 as f32, size.1 as f32) {
            Method::Crop(Rect { x: left as usize, y: top as usize, width: size.0, height: size.1 })
        } else {
            Method::Filter(Resampling { across, down, down_first })
        })
    }
}

/// Takes the filter as the name of one of `Image.Resampling`.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let ([width, height], filter, corners, down_first): ([u16; 2], _, _, _) = parse(arguments)?;
    let filter = match filter {
        "NEAREST" => None,
        "BOX" => Some(Filter::Box),
        "BILINEAR" => Some(Filter::Bilinear),
        "HAMMING" => Some(Filter::Hamming),
        "BICUBIC" => Some(Filter::Bicubic),
        "LANCZOS" => Some(Filter::Lanczos),
        "MKS2013" => Some(Filter::MagicKernelSharp2013),
        "MKS2021" => Some(Filter::MagicKernelSharp2021),
        _ => return None,
    };
    Some(Resize { size: (width.into(), height.into()), filter, corners, down_first }.into())
}

impl Operator for Resize {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = gray_or_rgb(inputs)?;
        let fits = match self.method(input)? {
            Method::Crop(rect) => input.bounds().contains(rect),
            Method::Nearest(affine) => affine.output(inputs).is_some(),
            Method::Filter(resampling) => resampling.fits(),
        };
        fits.then(|| input.sized(self.size.0, self.size.1))
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..if self.filter.is_some() { Properties::EXACT } else { Properties::WHOLE } }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        match self.method(inputs[0]).expect("it accepted this input") {
            Method::Crop(rect) => rect.place(region),
            Method::Nearest(_) => inputs[0].bounds(),
            Method::Filter(resampling) => resampling.narrowed(region).reads(),
        }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        match self.method(call.inputs[0]).expect("it accepted this input") {
            Method::Crop(_) => image,
            Method::Nearest(affine) => affine.compute(image, call),
            Method::Filter(resampling) => resampling.narrowed(call.region).apply(&image),
        }
    }
}
