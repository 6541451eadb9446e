//! A strict walk over a file's markers. Pillow never raises on a file that passes, so decoding it can wait.

use std::ops::Range;

use crate::codec::{Unusual, check_size, require};
use crate::multiversion;

pub(super) const DAMAGED: Unusual = Unusual("damaged JPEG");

/// Where each coefficient of the file's zigzag order sits in a row-major block.
pub(super) const ZIGZAG: [u8; 64] = {
    let mut order = [0; 64];
    let (mut next, mut diagonal) = (0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[next] = row * 8 + diagonal - row;
                next += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

#[derive(Debug, Clone)]
pub(super) struct Component {
    /// In row-major order.
    pub quantizer: [i16; 64],
    /// Where the file defines its Huffman tables.
    pub dc: Range<usize>,
    pub ac: Range<usize>,
}

/// What a checked baseline file says about itself.
#[derive(Debug, Clone)]
pub struct Header {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// The application segments and comments, whole and in order.
    pub metadata: Vec<Range<usize>>,
    /// How many of its components are decoded.
    channels: usize,
    /// Luma samples for each chroma sample, across and down.
    pub(super) sampling: (usize, usize),
    pub(super) components: Vec<Component>,
    pub(super) restart_interval: usize,
    pub(super) scan: Range<usize>,
}

/// The segments before the scan.
#[derive(Default)]
struct Segments<'a> {
    frame: Option<&'a [u8]>,
    quantizers: [Option<&'a [u8; 64]>; 4],
    huffman: [[Option<Range<usize>>; 4]; 2],
    restart_interval: usize,
    metadata: Vec<Range<usize>>,
    jfif: bool,
    adobe_transform: Option<u8>,
}

fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}

impl Header {
    /// Checks every marker of a file, those within the scan too.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unusual> {
        require(bytes.starts_with(&[0xFF, 0xD8]), DAMAGED)?;
        let mut segments = Segments::default();
        let mut position = 2;
        loop {
            let Some(&[0xFF, marker, high, low]) = bytes.get(position..position + 4) else { return Err(DAMAGED) };
            let start = position + 4;
            position += 2 + number(high, low);
            let body = bytes.get(start..position).ok_or(DAMAGED)?;
            if marker == 0xDA {
                let mut header = segments.finish(body)?;
                header.scan = position..position + header.scan_length(&bytes[position..])?;
                return Ok(header);
            }
            segments.add(marker, body, start)?;
        }
    }

    /// 1 for gray, 3 for colour.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The same file, to be decoded as libjpeg gives it in gray: without its chroma.
    pub fn luma_only(self) -> Self {
        Self { channels: 1, ..self }
    }

    pub(super) fn mcus(&self) -> usize {
        self.width.div_ceil(8 * self.sampling.0) * self.height.div_ceil(8 * self.sampling.1)
    }

    /// The scan may hold only stuffed bytes and the expected restart markers, and must end the image.
    fn scan_length(&self, data: &[u8]) -> Result<usize, Unusual> {
        let mcus = self.mcus();
        let expected = (mcus - 1).checked_div(self.restart_interval).unwrap_or(0);
        let mut restarts = 0;
        let mut from = 0;
        while let Some(at) = next_marker(data, from) {
            match data[at + 1] {
                0xD9 if restarts == expected => return Ok(at),
                marker if marker == 0xD0 + (restarts % 8) as u8 => restarts += 1,
                _ => break,
            }
            from = at + 2;
        }
        Err(DAMAGED)
    }
}

multiversion! {
    /// The next 0xFF that is followed by something other than 0.
    fn next_marker(data: &[u8], from: usize) -> Option<usize> {
        let is_marker = |first: u8, second: u8| (first == 0xFF) & (second != 0);
        let mut at = from;
        while let Some(span) = data[at..].first_chunk::<257>() {
            let pairs = span.iter().zip(&span[1..]);
            if pairs.fold(0, |any, (&first, &second)| any | u8::from(is_marker(first, second))) != 0 {
                break;
            }
            at += 256;
        }
        Some(at + data[at..].windows(2).position(|pair| is_marker(pair[0], pair[1]))?)
    }
}

impl<'a> Segments<'a> {
    fn add(&mut self, marker: u8, mut body: &'a [u8], start: usize) -> Result<(), Unusual> {
        if matches!(marker, 0xE0..=0xEF | 0xFE) {
            self.metadata.push(start - 4..start + body.len());
        }
        match marker {
            0xC0 | 0xC1 => require(self.frame.replace(body).is_none(), DAMAGED)?,
            0xC2 => return Err(Unusual("progressive JPEG")),
            0xC3 | 0xC5..=0xCF => return Err(Unusual("lossless or arithmetic-coded JPEG")),
            0xC4 => {
                let end = start + body.len();
                while let [id, rest @ ..] = body {
                    let (class, slot) = (usize::from(id >> 4), usize::from(id & 15));
                    require(class < 2 && slot < 4, DAMAGED)?;
                    let length = definition_length(rest, class == 0).ok_or(DAMAGED)?;
                    let at = end - rest.len();
                    self.huffman[class][slot] = Some(at..at + length);
                    body = &rest[length..];
                }
            }
            0xDB => {
                while let [id, rest @ ..] = body {
                    require(*id < 4, Unusual("JPEG with 16-bit tables"))?;
                    let (table, tail) = rest.split_first_chunk().ok_or(DAMAGED)?;
                    self.quantizers[usize::from(*id)] = Some(table);
                    body = tail;
                }
            }
            0xDD => {
                let &[high, low] = body else { return Err(DAMAGED) };
                self.restart_interval = number(high, low);
            }
            0xE0 if body.len() >= 14 && body.starts_with(b"JFIF\0") => self.jfif = true,
            0xEE if body.len() >= 12 && body.starts_with(b"Adobe") => self.adobe_transform = Some(body[11]),
            0xE0..=0xEF | 0xFE => {}
            _ => return Err(DAMAGED),
        }
        Ok(())
    }

    fn finish(self, scan: &[u8]) -> Result<Header, Unusual> {
        let Some(&[precision, h0, h1, w0, w1, count, ref frame @ ..]) = self.frame else { return Err(DAMAGED) };
        let (width, height, channels) = (number(w0, w1), number(h0, h1), usize::from(count));
        require(precision == 8, Unusual("JPEG that is not 8 bits deep"))?;
        require(channels == 1 || channels == 3, Unusual("CMYK JPEG"))?;
        require(frame.len() == 3 * channels && width.max(height) <= 65500, DAMAGED)?;
        check_size(width, height)?;
        let &[in_scan, ref selectors @ .., 0, 63, 0] = scan else { return Err(DAMAGED) };
        require(in_scan == count && selectors.len() == 2 * channels, Unusual("JPEG with several scans"))?;

        let mut components = Vec::new();
        for (declared, selector) in frame.chunks(3).zip(selectors.chunks(2)) {
            require(declared[0] == selector[0], DAMAGED)?;
            let values = self.quantizers.get(usize::from(declared[2])).copied().flatten().ok_or(DAMAGED)?;
            let mut quantizer = [0; 64];
            for (&place, &value) in ZIGZAG.iter().zip(values) {
                quantizer[usize::from(place)] = value.into();
            }
            let table = |class: usize, slot: u8| {
                self.huffman[class].get(usize::from(slot)).cloned().flatten().ok_or(Unusual("JPEG without its tables"))
            };
            components.push(Component { quantizer, dc: table(0, selector[1] >> 4)?, ac: table(1, selector[1] & 15)? });
        }

        const RARE_SAMPLING: Unusual = Unusual("JPEG with rare chroma subsampling");
        require(matches!(frame[1], 0x11 | 0x12 | 0x21 | 0x22), RARE_SAMPLING)?;
        let mut sampling = (1, 1);
        if channels == 3 {
            let ids = [frame[0], frame[3], frame[6]];
            require(ids[0] != ids[1] && ids[0] != ids[2] && ids[1] != ids[2], DAMAGED)?;
            let ycbcr = self.jfif || self.adobe_transform.map_or(&ids != b"RGB", |transform| transform == 1);
            require(ycbcr, Unusual("JPEG that stores RGB"))?;
            require(frame[4] == 0x11 && frame[7] == 0x11, RARE_SAMPLING)?;
            sampling = (usize::from(frame[1] >> 4), usize::from(frame[1] & 15));
            // libjpeg-turbo does not interpolate chroma that is two samples wide or less.
            require(sampling.0 == 1 || width > 4, Unusual("JPEG under 5 pixels wide"))?;
        }
        let Self { metadata, restart_interval, .. } = self;
        Ok(Header { width, height, metadata, channels, sampling, components, restart_interval, scan: 0..0 })
    }
}

/// The length of the valid table definition that `bytes` starts with: 16 counts, then the symbols.
fn definition_length(bytes: &[u8], dc: bool) -> Option<usize> {
    let (counts, rest) = bytes.split_first_chunk::<16>()?;
    let total = counts.iter().map(|&count| usize::from(count)).sum();
    let space: u32 = counts.iter().zip((0..16).rev()).map(|(&count, shift)| u32::from(count) << shift).sum();
    let symbols = rest.get(..total)?;
    // The code of all ones is reserved.
    (total <= 256 && space < 1 << 16 && (!dc || symbols.iter().all(|&symbol| symbol < 16))).then_some(16 + total)
}
