//! Images, and the loops over them that several operators share.

mod buffer;
pub mod color;
pub mod convolve;
pub mod geometry;
pub mod interleave;
pub mod look_up;
pub mod resize;
pub mod tensor;

pub use buffer::{Image, Rect};

/// A value for each channel; a gray image uses the first.
pub type Color = [u8; 3];

/// The longest side of an image.
pub const MAX_SIDE: usize = 65535;
/// The most pixels in an image.
pub const MAX_PIXELS: usize = 1 << 28;
