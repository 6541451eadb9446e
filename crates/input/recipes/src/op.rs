//! The steps of a recipe.

use std::sync::Arc;

use stoker_kernels::codec::MAX_PIXELS;
use stoker_kernels::image::affine::{self, Affine};
use stoker_kernels::image::box_blur::{self, MAX_RADIUS};
use stoker_kernels::image::color::{self, Table};
use stoker_kernels::image::gaussian_blur::{self, Kernel};
use stoker_kernels::image::geometry::{self, Border};
use stoker_kernels::image::resize::{self, Resize};
use stoker_kernels::image::{Image, Rect, convolve, histogram, hue};

/// The longest side of an image.
pub const MAX_SIDE: usize = 65535;

/// An image's dimensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
}

impl Shape {
    /// The shape of `image`.
    pub fn of(image: &Image) -> Self {
        Self { width: image.width(), height: image.height(), channels: image.channels() }
    }

    /// All of the image.
    pub fn bounds(self) -> Rect {
        Rect::of_size(self.width, self.height)
    }

    /// The bytes that its pixels take.
    pub fn bytes(self) -> usize {
        self.width * self.height * self.channels
    }

    /// Whether the kernels can hold an image of this shape.
    pub fn is_valid(self) -> bool {
        let side = 1..=MAX_SIDE;
        let sized = side.contains(&self.width) && side.contains(&self.height) && self.bounds().area() <= MAX_PIXELS;
        sized && matches!(self.channels, 1 | 3 | 4)
    }
}

/// One step. Each is the kernel of the same name.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Op {
    Crop(Rect),
    Pad([usize; 4], Border),
    Mirror,
    Flip,
    Transpose,
    /// Its input is exactly what it [reads](Resize::reads).
    Resize(Resize),
    Affine(Affine),
    DropAlpha,
    ToGray,
    ToRgb,
    Permute([usize; 3]),
    Table(Arc<Table>),
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Sharpness(f32),
    Hue(u8),
    Autocontrast,
    Equalize,
    Convolve {
        weights: [f32; 9],
        offset: f32,
    },
    BoxBlur {
        radii: (f32, f32),
        passes: usize,
    },
    GaussianBlur(Arc<Kernel>),
}

impl Op {
    /// The shape that it makes of `input`, or `None` if its kernel can't take that input or these arguments.
    pub fn output(&self, input: Shape) -> Option<Shape> {
        let sized = |width, height| Shape { width, height, ..input };
        let with_channels = |from, channels| (input.channels == from).then_some(Shape { channels, ..input });
        let output = match self {
            Self::DropAlpha => with_channels(4, 3),
            Self::Crop(rect) => input.bounds().contains(*rect).then(|| sized(rect.width, rect.height)),
            _ if input.channels == 4 => None,
            Self::ToGray => with_channels(3, 1),
            Self::ToRgb => with_channels(1, 3),
            Self::Permute(order) => with_channels(3, 3).filter(|_| order.iter().all(|&channel| channel < 3)),
            Self::Pad([left, top, right, bottom], _) => {
                Some(sized(left + input.width + right, top + input.height + bottom))
            }
            Self::Transpose => Some(sized(input.height, input.width)),
            Self::Resize(resize) => {
                let (reads, output) = (resize.reads(), sized(resize.across.length(), resize.down.length()));
                let between = sized(input.width.max(output.width), input.height.max(output.height));
                (sized(reads.width, reads.height) == input && between.is_valid()).then_some(output)
            }
            Self::Affine(affine) => affine.is_in_range().then(|| sized(affine.size.0, affine.size.1)),
            Self::Brightness(factor) | Self::Contrast(factor) | Self::Saturation(factor) | Self::Sharpness(factor) => {
                (factor.abs() < 1e6).then_some(input)
            }
            Self::Convolve { weights, offset } => {
                weights.iter().chain([offset]).all(|value| value.abs() < 1e6).then_some(input)
            }
            Self::BoxBlur { radii, .. } => {
                [radii.0, radii.1].iter().all(|radius| (0.0..=MAX_RADIUS).contains(radius)).then_some(input)
            }
            Self::GaussianBlur(kernel) => {
                (kernel.reach().0 < input.width && kernel.reach().1 < input.height).then_some(input)
            }
            Self::Mirror | Self::Flip | Self::Table(_) | Self::Hue(_) | Self::Autocontrast | Self::Equalize => {
                Some(input)
            }
        };
        output.filter(|shape| shape.is_valid())
    }

    /// Runs its kernel on an image for which it has an [`output`](Self::output).
    pub fn apply(&self, image: &mut Image) {
        match self {
            Self::Crop(rect) => *image = geometry::crop(image, *rect),
            Self::Pad(sides, border) => *image = geometry::pad(image, *sides, *border),
            Self::Mirror => geometry::mirror(image),
            Self::Flip => geometry::flip(image),
            Self::Transpose => *image = geometry::transpose(image),
            Self::Resize(resize) => *image = resize::resize(image, resize),
            Self::Affine(affine) => *image = affine::transform(image, affine),
            Self::DropAlpha => image.drop_alpha(),
            Self::ToGray => *image = color::to_gray(image),
            Self::ToRgb => *image = color::to_rgb(image),
            Self::Permute(order) => *image = color::permute(image, *order),
            Self::Table(table) => color::look_up(image, table),
            Self::Brightness(factor) => color::brightness(image, *factor),
            Self::Contrast(factor) => color::contrast(image, *factor),
            Self::Saturation(factor) => color::saturation(image, *factor),
            Self::Sharpness(factor) => color::sharpness(image, *factor),
            Self::Hue(shift) => hue::shift_hue(image, *shift),
            Self::Autocontrast => histogram::autocontrast(image),
            Self::Equalize => histogram::equalize(image),
            Self::Convolve { weights, offset } => *image = convolve::three_by_three(image, *weights, *offset),
            Self::BoxBlur { radii, passes } => box_blur::box_blur(image, *radii, *passes),
            Self::GaussianBlur(kernel) => *image = gaussian_blur::gaussian_blur(image, kernel),
        }
    }
}
