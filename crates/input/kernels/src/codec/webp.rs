//! Still WebP files, through libwebp, which is also Pillow's decoder.

use std::mem::MaybeUninit;

use libwebp_sys::{VP8StatusCode, WebPDecodeRGBAInto, WebPGetFeatures, WebPGetInfo};

use super::{Unusual, check_size, require};
use crate::image::Image;

const DAMAGED: Unusual = Unusual("damaged WebP");

/// The width and height that a file states, if it is a WebP.
pub fn size(bytes: &[u8]) -> Option<(usize, usize)> {
    let (mut width, mut height) = (0, 0);
    // SAFETY: libwebp reads only `bytes`, and writes only the two numbers.
    let read = || unsafe { WebPGetInfo(bytes.as_ptr(), bytes.len(), &mut width, &mut height) };
    (bytes.starts_with(b"RIFF").then(read)? != 0).then_some((width as usize, height as usize))
}

/// What a file says about itself.
#[derive(Debug)]
pub struct Header {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// 3, or 4 with alpha.
    pub channels: usize,
    /// Whether it has EXIF, which may turn it.
    pub has_exif: bool,
}

impl Header {
    /// Walks over the chunks. That does not show that the file will decode.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unusual> {
        let has_exif = check_chunks(bytes)?;
        let mut features = MaybeUninit::zeroed();
        // SAFETY: libwebp reads only `bytes`, and zero is valid for every field of `features`.
        let (status, features) =
            unsafe { (WebPGetFeatures(bytes.as_ptr(), bytes.len(), features.as_mut_ptr()), features.assume_init()) };
        require(status == VP8StatusCode::VP8_STATUS_OK, DAMAGED)?;
        require(features.has_animation == 0, Unusual("WebP animation"))?;
        let (width, height) = (features.width as usize, features.height as usize);
        check_size(width, height)?;
        Ok(Self { width, height, channels: 3 + usize::from(features.has_alpha != 0), has_exif })
    }
}

/// Decodes a whole file. Alpha becomes a fourth plane.
pub fn decode(bytes: &[u8]) -> Result<Image, Unusual> {
    let Header { width, height, channels, .. } = Header::parse(bytes)?;
    let mut pixels = vec![0; width * height * 4];
    // SAFETY: libwebp is told the true length of both buffers.
    let written =
        unsafe { WebPDecodeRGBAInto(bytes.as_ptr(), bytes.len(), pixels.as_mut_ptr(), pixels.len(), width as i32 * 4) };
    require(!written.is_null(), DAMAGED)?;
    Ok(Image::from_interleaved(&pixels, width, height, channels, 4))
}

/// Pillow hands libwebp the pixel chunks alone, while [`decode`] would let it read on into the next ones. Says whether
/// there is EXIF before them.
fn check_chunks(bytes: &[u8]) -> Result<bool, Unusual> {
    let mut rest = bytes.get(12..).filter(|_| bytes.starts_with(b"RIFF")).ok_or(DAMAGED)?;
    let mut has_exif = false;
    while let Some(([name @ .., a, b, c, d], tail)) = rest.split_first_chunk::<8>() {
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        rest = tail.get(length.next_multiple_of(2)..).ok_or(DAMAGED)?;
        has_exif |= name == b"EXIF";
        if matches!(name, b"VP8 " | b"VP8L") {
            return require(rest.is_empty(), Unusual("WebP with metadata after its pixels")).map(|()| has_exif);
        }
    }
    Err(Unusual("WebP animation"))
}
