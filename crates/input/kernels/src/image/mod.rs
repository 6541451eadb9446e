//! Operators on 8-bit images.

pub mod affine;
pub mod box_blur;
mod buffer;
pub mod color;
pub mod convolve;
pub mod gaussian_blur;
pub mod geometry;
pub mod histogram;
pub mod hue;
pub mod resize;
pub mod tensor;

pub use buffer::{Image, Rect};

/// A value for each channel; a gray image uses the first.
pub type Color = [u8; 3];

/// The longest side of an image.
pub const MAX_SIDE: usize = 65535;
