//! Still PNG files with 8-bit gray, RGB or RGBA pixels.

use std::io::Cursor;

use super::{Unusual, check_size, require};
use crate::image::Image;

const DAMAGED: Unusual = Unusual("damaged PNG");

/// The width and height that a file states, if it is a PNG.
pub fn size(bytes: &[u8]) -> Option<(usize, usize)> {
    let (sides, _) = bytes.strip_prefix(b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR")?.as_chunks();
    let side = |index: usize| sides.get(index).map(|&side| u32::from_be_bytes(side) as usize);
    side(0).zip(side(1))
}

/// Decodes a whole file. Alpha becomes a fourth plane.
pub fn decode(bytes: &[u8]) -> Result<Image, Unusual> {
    check_chunks(bytes)?;
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: usize::MAX });
    decoder.ignore_checksums(false);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(|_| DAMAGED)?;
    let (width, height) = (header.width as usize, header.height as usize);
    let channels = header.color_type.samples();
    require(header.color_type != png::ColorType::Indexed, Unusual("PNG with a palette"))?;
    require(header.bit_depth == png::BitDepth::Eight, Unusual("PNG that is not 8 bits deep"))?;
    require(channels != 2, Unusual("gray PNG with alpha"))?;
    check_size(width, height)?;
    let mut reader = decoder.read_info().map_err(|_| DAMAGED)?;
    let mut pixels = vec![0; width * height * channels];
    reader.next_frame(&mut pixels).map_err(|_| DAMAGED)?;
    reader.finish().map_err(|_| DAMAGED)?;
    Ok(Image::from_interleaved(&pixels, width, height, channels, channels))
}

/// Pillow reads the chunks after the pixels into `info` while it loads, so a file that has any is left to it.
fn check_chunks(bytes: &[u8]) -> Result<(), Unusual> {
    let mut rest = bytes.get(8..).ok_or(DAMAGED)?;
    let mut after_pixels = false;
    loop {
        let (length, tail) = rest.split_first_chunk::<4>().ok_or(DAMAGED)?;
        match tail.first_chunk::<4>().ok_or(DAMAGED)? {
            b"IEND" => return Ok(()),
            b"IDAT" => after_pixels = true,
            b"acTL" | b"fcTL" => return Err(Unusual("PNG animation")),
            _ => require(!after_pixels, Unusual("PNG with metadata after its pixels"))?,
        }
        rest = tail.get(u32::from_be_bytes(*length) as usize + 8..).ok_or(DAMAGED)?;
    }
}
