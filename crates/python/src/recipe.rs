//! Builds recipes. Each step gives a new recipe, or `None` if the kernels can't take it.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stoker_kernels::image::affine::{Affine, Interpolation};
use stoker_kernels::image::box_blur::radius_for_gaussian;
use stoker_kernels::image::gaussian_blur::{self, Kernel};
use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::resize::{Axis, Filter, Resize};
use stoker_kernels::image::{Color, Image, Rect};
use stoker_recipes::op::{Op, Shape};
use stoker_recipes::recipe;
use stoker_recipes::source::Source;

#[pyclass(frozen)]
pub struct Recipe(pub recipe::Recipe);

/// Reads pixels as Pillow stores them: one byte for gray, four for colour.
pub fn image_of(pixels: &[u8], shape: Shape) -> PyResult<Image> {
    let step = if shape.channels == 1 { 1 } else { 4 };
    if !shape.is_valid() || pixels.len() != shape.bounds().area() * step {
        return Err(PyValueError::new_err(format!("{} bytes are not an image of {shape:?}", pixels.len())));
    }
    Ok(Image::from_interleaved(pixels, shape.width, shape.height, shape.channels, step))
}

fn kernel_of(width: usize, weights: &[u8]) -> Option<Kernel> {
    Kernel::new(width, weights.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect())
}

impl Recipe {
    fn extend(&self, ops: impl IntoIterator<Item = Op>) -> Option<Self> {
        self.0.then(ops).map(Self)
    }
}

#[pymethods]
impl Recipe {
    #[new]
    fn new(pixels: &[u8], size: (usize, usize), channels: usize) -> PyResult<Self> {
        let image = image_of(pixels, Shape { width: size.0, height: size.1, channels })?;
        Ok(Self(recipe::Recipe::new(Source::from_pixels(image))))
    }

    #[staticmethod]
    fn outline(size: (usize, usize), channels: usize) -> Self {
        Self(recipe::Recipe::new(Source::outline(Shape { width: size.0, height: size.1, channels })))
    }

    #[getter]
    fn size(&self) -> (usize, usize) {
        (self.0.shape().width, self.0.shape().height)
    }

    #[getter]
    fn channels(&self) -> usize {
        self.0.shape().channels
    }

    #[getter]
    fn held_bytes(&self) -> usize {
        self.0.source().held_bytes()
    }

    #[pyo3(signature = (name, /, *arguments))]
    fn then<'py>(
        this: &Bound<'py, Self>,
        name: &str,
        arguments: &Bound<'py, pyo3::types::PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let enhance = |kind| this.call_method1("enhance", (kind, arguments.get_item(0)?));
        match name {
            "brightness" => enhance("Brightness"),
            "contrast" => enhance("Contrast"),
            "saturation" => enhance("Color"),
            "sharpness" => enhance("Sharpness"),
            "torch_resize" if arguments.get_item(1)?.eq("BILINEAR")? => {
                this.call_method1("resize_as_torch", (arguments.get_item(0)?,))
            }
            _ => this.call_method1(name, arguments),
        }
    }

    fn permute(&self, order: [usize; 3]) -> Option<Self> {
        self.extend([Op::Permute(order)])
    }

    /// Like Pillow's, it may reach outside the image, where it is black.
    fn crop(&self, corners: (i32, i32, i32, i32)) -> Option<Self> {
        let [left, top, right, bottom] = <[i32; 4]>::from(corners).map(i64::from);
        let (width, height) = (self.0.shape().width as i64, self.0.shape().height as i64);
        let length = |from: i64, to: i64| usize::try_from(to - from).unwrap_or(0);
        let (x, y) = (left.max(0), top.max(0));
        let (inner_width, inner_height) = (length(x, right.min(width)), length(y, bottom.min(height)));
        let crop = Op::Crop(Rect { x: x as usize, y: y as usize, width: inner_width, height: inner_height });
        let sides = [length(left, 0), length(top, 0), length(width, right), length(height, bottom)];
        self.extend([crop].into_iter().chain((sides != [0; 4]).then_some(Op::Pad(sides, Border::Constant([0; 3])))))
    }

    fn pad(&self, sides: [u16; 4], mode: &str, fill: Color) -> Option<Self> {
        let border = match mode {
            "constant" => Border::Constant(fill),
            "edge" => Border::Edge,
            "reflect" => Border::Reflect,
            "symmetric" => Border::Symmetric,
            _ => return None,
        };
        self.extend([Op::Pad(sides.map(usize::from), border)])
    }

    /// `method` is one of `Image.Transpose`.
    fn transpose(&self, method: u8) -> Option<Self> {
        let ops: &[Op] = match method {
            0 => &[Op::Mirror],
            1 => &[Op::Flip],
            2 => &[Op::Transpose, Op::Flip],
            3 => &[Op::Mirror, Op::Flip],
            4 => &[Op::Transpose, Op::Mirror],
            5 => &[Op::Transpose],
            6 => &[Op::Transpose, Op::Mirror, Op::Flip],
            _ => return None,
        };
        self.extend(ops.iter().cloned())
    }

    /// `filter` is the name of one of `Image.Resampling`.
    fn resize(&self, size: (u16, u16), filter: &str, corners: [f32; 4], down_first: bool) -> Option<Self> {
        let (size, [left, top, right, bottom]) = ((usize::from(size.0), usize::from(size.1)), corners);
        let kernel = match filter {
            "NEAREST" | "BOX" => Filter::Box,
            "BILINEAR" => Filter::Bilinear,
            "HAMMING" => Filter::Hamming,
            "BICUBIC" => Filter::Bicubic,
            "LANCZOS" => Filter::Lanczos,
            "MKS2013" => Filter::MagicKernelSharp2013,
            "MKS2021" => Filter::MagicKernelSharp2021,
            _ => return None,
        };
        let across = Axis::new(kernel, self.0.shape().width, (left, right), size.0)?;
        let down = Axis::new(kernel, self.0.shape().height, (top, bottom), size.1)?;
        let (width, height) = (right - left, bottom - top);
        if left.fract() == 0.0 && top.fract() == 0.0 && (width, height) == (size.0 as f32, size.1 as f32) {
            return self.extend([Op::Crop(Rect { x: left as usize, y: top as usize, width: size.0, height: size.1 })]);
        }
        if filter == "NEAREST" {
            let (step_x, step_y) = (f64::from(width) / size.0 as f64, f64::from(height) / size.1 as f64);
            let matrix = [step_x, 0.0, left.into(), 0.0, step_y, top.into()];
            return self.extend([Op::Affine(Affine {
                size,
                matrix,
                interpolation: Interpolation::Nearest,
                fill: [0; 3],
            })]);
        }
        let resize = Resize { across, down, down_first };
        self.extend([Op::Crop(resize.reads()), Op::Resize(resize)])
    }

    /// torch's bilinear, antialiased resize of bytes.
    fn resize_as_torch(&self, size: (u16, u16)) -> Option<Self> {
        let axis = |from: usize, to: u16| Axis::new(Filter::Bilinear, from, (0.0, from as f32), to.into());
        let [across, down] = [axis(self.0.shape().width, size.0)?, axis(self.0.shape().height, size.1)?];
        let resize = Resize { across: across.with_short_weights(), down: down.with_short_weights(), down_first: false };
        self.extend([Op::Crop(resize.reads()), Op::Resize(resize)])
    }

    fn reverse_channels(&self) -> Option<Self> {
        self.extend([Op::Permute([2, 1, 0])])
    }

    fn affine(&self, size: (u16, u16), matrix: [f64; 6], filter: &str, fill: Color) -> Option<Self> {
        let interpolation = match filter {
            "NEAREST" => Interpolation::Nearest,
            "BILINEAR" => Interpolation::Bilinear,
            "BICUBIC" => Interpolation::Bicubic,
            _ => return None,
        };
        self.extend([Op::Affine(Affine { size: (size.0.into(), size.1.into()), matrix, interpolation, fill })])
    }

    fn convert(&self, channels: usize) -> Option<Self> {
        let ops: &[Op] = match (self.0.shape().channels, channels) {
            (1, 3) => &[Op::ToRgb],
            (3, 1) => &[Op::ToGray],
            (4, 3) => &[Op::DropAlpha],
            (4, 1) => &[Op::DropAlpha, Op::ToGray],
            (1, 1) | (3, 3) => &[],
            _ => return None,
        };
        self.extend(ops.iter().cloned())
    }

    /// `values` has 256 for each channel.
    fn table(&self, values: &[u8]) -> Option<Self> {
        let table = match (values.as_chunks::<256>(), self.0.shape().channels) {
            ((&[gray], []), 1) => [gray; 3],
            ((&[red, green, blue], []), 3) => [red, green, blue],
            _ => return None,
        };
        self.extend([Op::Table(Arc::new(table))])
    }

    /// `kind` is the name of a class of `ImageEnhance`.
    fn enhance(&self, kind: &str, factor: f32) -> Option<Self> {
        self.extend([match kind {
            "Brightness" => Op::Brightness(factor),
            "Contrast" => Op::Contrast(factor),
            "Color" => Op::Saturation(factor),
            "Sharpness" => Op::Sharpness(factor),
            _ => return None,
        }])
    }

    fn hue(&self, shift: u8) -> Option<Self> {
        self.extend([Op::Hue(shift)])
    }

    fn autocontrast(&self) -> Option<Self> {
        self.extend([Op::Autocontrast])
    }

    fn equalize(&self) -> Option<Self> {
        self.extend([Op::Equalize])
    }

    fn convolve(&self, weights: [f32; 9], divisor: f32, offset: f32) -> Option<Self> {
        self.extend([Op::Convolve { weights: weights.map(|weight| weight / divisor), offset }])
    }

    fn box_blur(&self, radii: (f32, f32)) -> Option<Self> {
        self.extend([Op::BoxBlur { radii, passes: 1 }])
    }

    fn triple_box_blur(&self, sigmas: (f32, f32)) -> Option<Self> {
        self.extend([Op::BoxBlur { radii: (radius_for_gaussian(sigmas.0), radius_for_gaussian(sigmas.1)), passes: 3 }])
    }

    fn gaussian_blur(&self, width: usize, weights: &[u8]) -> Option<Self> {
        self.extend([Op::GaussianBlur(Arc::new(kernel_of(width, weights)?))])
    }

    /// What `gaussian_blur` rounds, at every `step`th pixel of one plane.
    #[staticmethod]
    fn unrounded_blur(
        plane: &[u8],
        size: (usize, usize),
        width: usize,
        weights: &[u8],
        step: usize,
    ) -> PyResult<Vec<f32>> {
        let image = image_of(plane, Shape { width: size.0, height: size.1, channels: 1 })?;
        let kernel = kernel_of(width, weights).ok_or_else(|| PyValueError::new_err("not a blur's weights"))?;
        let pixels: Vec<usize> = (0..image.area()).step_by(step.max(1)).collect();
        Ok(gaussian_blur::unrounded(&image, 0, &kernel, &pixels))
    }
}
