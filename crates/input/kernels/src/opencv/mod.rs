//! OpenCV's arithmetic, which differs from Pillow's in its weights and its rounding.

pub mod blur;
pub mod resize;
pub mod warp;
