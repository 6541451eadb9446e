//! The way out to Pillow, for images that the native decoders don't take.

use stoker_values::Array;

use crate::checks::Outcome;

/// What a file is converted to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Three channels.
    Rgb,
    /// One channel.
    Gray,
    /// The numbers that it stores, such as a palette's indexes.
    Stored,
}

/// Decodes what the native decoders refuse.
pub trait Fallback: Send + Sync {
    /// With `upright`, the file's EXIF orientation is applied.
    fn decode(&self, file: &[u8], mode: Mode, upright: bool, max_pixels: usize) -> Outcome<Array>;
}
