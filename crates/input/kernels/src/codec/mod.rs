//! Decoders for ordinary files. They refuse whatever is unusual or damaged, so that the caller can give it to Pillow.

pub mod jpeg;
pub mod png;
pub mod webp;

use crate::image::MAX_PIXELS;

/// Why a decoder refused a file. The text is a noun phrase that follows "a", such as "CMYK JPEG".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusual(pub &'static str);

fn require(condition: bool, otherwise: Unusual) -> Result<(), Unusual> {
    if condition { Ok(()) } else { Err(otherwise) }
}

fn check_size(width: usize, height: usize) -> Result<(), Unusual> {
    require(width > 0 && height > 0, Unusual("file with no pixels"))?;
    require(width.saturating_mul(height) <= MAX_PIXELS, Unusual("file of over 268 megapixels"))
}
