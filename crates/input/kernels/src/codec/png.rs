//! Still PNG files. Their samples are decoded as they are stored, and each library's conversions are left to operators.

use std::io::Cursor;
use std::ops::Range;

use super::{Unusual, check_size, require};
use crate::image::Image;

const DAMAGED: Unusual = Unusual("damaged PNG");
/// libpng and OpenCV refuse some longer chunks of metadata.
const LONGEST_METADATA: usize = 1 << 20;

/// What a file's chunks say about it.
#[derive(Debug, Default)]
pub struct Header {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// 1 for gray or indexes into a palette, 2 for gray and alpha, 3 for RGB and 4 for RGBA.
    pub channels: usize,
    /// The bits in a sample.
    pub depth: u8,
    /// Where the colours are, if the samples are indexes.
    pub palette: Option<Range<usize>>,
    /// Whether it names colours that are transparent.
    pub has_transparency: bool,
    /// Whether it names a gamma or a colour space, which changes how libpng mixes gray.
    pub has_color_space: bool,
    /// Whether it has EXIF, which may turn it.
    pub has_exif: bool,
}

impl Header {
    /// Walks over the chunks. That does not show that the file will decode.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unusual> {
        let (width, height) = size(bytes).ok_or(DAMAGED)?;
        let Some(&[depth, kind]) = bytes.get(24..26) else { return Err(DAMAGED) };
        let channels = png::ColorType::from_u8(kind).ok_or(DAMAGED)?.samples();
        check_size(width, height)?;
        require((channels, depth) != (2, 16), Unusual("16-bit gray PNG with alpha"))?;
        let mut header = Self { width, height, channels, depth, ..Self::default() };
        let (mut position, mut after_pixels, is_indexed) = (8, false, kind == png::ColorType::Indexed as u8);
        loop {
            let Some(&[a, b, c, d, ref name @ ..]) = bytes.get(position..position + 8) else { return Err(DAMAGED) };
            let span = position + 8..position + 8 + u32::from_be_bytes([a, b, c, d]) as usize;
            let body = bytes.get(span.clone()).ok_or(DAMAGED)?;
            position = span.end + 4;
            match name {
                b"IEND" => return require(header.palette.is_some() == is_indexed, DAMAGED).map(|()| header),
                b"IDAT" => after_pixels = true,
                b"acTL" | b"fcTL" | b"fdAT" => return Err(Unusual("PNG animation")),
                // Pillow reads these into `info` while it loads.
                _ if after_pixels => return Err(Unusual("PNG with metadata after its pixels")),
                _ if body.len() > LONGEST_METADATA => return Err(Unusual("PNG with over 1 MiB of metadata")),
                _ if !name.iter().all(u8::is_ascii_alphabetic) || name[2].is_ascii_lowercase() => return Err(DAMAGED),
                b"PLTE" if is_indexed => {
                    let is_whole = body.len().is_multiple_of(3) && (3..=768).contains(&body.len());
                    require(is_whole && header.palette.replace(span).is_none(), DAMAGED)?;
                }
                b"tRNS" => header.has_transparency = true,
                b"bKGD" => require(matches!(body.len(), 1 | 2 | 6), DAMAGED)?,
                b"gAMA" | b"sRGB" | b"iCCP" | b"cHRM" | b"cICP" | b"mDCV" => header.has_color_space = true,
                b"eXIf" => header.has_exif = true,
                b"tEXt" | b"zTXt" | b"iTXt" => header.has_exif |= body.starts_with(b"Raw profile type"),
                _ => {}
            }
        }
    }

    /// How many planes [`decode`] gives.
    pub fn planes(&self) -> usize {
        self.channels * usize::from(self.depth.div_ceil(8))
    }
}

/// The width and height that a file states, if it is a PNG.
pub fn size(bytes: &[u8]) -> Option<(usize, usize)> {
    let (sides, _) = bytes.strip_prefix(b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR")?.as_chunks();
    let side = |index: usize| sides.get(index).map(|&side| u32::from_be_bytes(side) as usize);
    side(0).zip(side(1))
}

/// Decodes a whole file. A 16-bit channel is two planes, with the high bytes first. Gray of under 8 bits is stretched
/// to reach 255, and indexes keep their values.
pub fn decode(bytes: &[u8]) -> Result<Image, Unusual> {
    let header = Header::parse(bytes)?;
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(bytes), png::Limits { bytes: usize::MAX });
    decoder.ignore_checksums(false);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(|_| DAMAGED)?;
    let length = reader.output_buffer_size().ok_or(DAMAGED)?;
    let mut read = |out: &mut [u8]| reader.next_frame(out).and_then(|_| reader.finish()).map_err(|_| DAMAGED);
    let (width, height, planes) = (header.width, header.height, header.planes());
    if planes == 1 && header.depth == 8 {
        let mut image = Image::to_keep(width, height, 1);
        return read(image.samples_mut()).map(|()| image);
    }
    let mut pixels = vec![0; length];
    read(&mut pixels)?;
    Ok(match header.depth {
        8.. => Image::from_interleaved(&pixels, width, height, planes, planes),
        _ => unpack(&pixels, &header),
    })
}

/// Gives a byte to each sample of under 8 bits.
fn unpack(packed: &[u8], header: &Header) -> Image {
    fn rows<const EACH: usize>(packed: &[u8], is_gray: bool, image: &mut Image) {
        let (depth, width) = (8 / EACH, image.width());
        let most = (1 << depth) - 1;
        let factor = if is_gray { 255 / most } else { 1 };
        let sample = |byte: usize, index: usize| ((byte >> (8 - depth * (index + 1)) & most) * factor) as u8;
        let table: [[u8; EACH]; 256] = std::array::from_fn(|byte| std::array::from_fn(|index| sample(byte, index)));
        for (from, to) in packed.chunks(width.div_ceil(EACH)).zip(image.samples_mut().chunks_mut(width)) {
            let (whole, rest) = to.as_chunks_mut();
            whole.iter_mut().zip(from).for_each(|(out, &byte)| *out = table[usize::from(byte)]);
            rest.copy_from_slice(&table[usize::from(from[from.len() - 1])][..rest.len()]);
        }
    }
    let mut image = Image::to_keep(header.width, header.height, 1);
    let rows = match header.depth {
        1 => rows::<8>,
        2 => rows::<4>,
        _ => rows::<2>,
    };
    rows(packed, header.palette.is_none(), &mut image);
    image
}
