//! A strict walk over a file's markers. Pillow never raises on a file that passes, so decoding it can wait.

use std::ops::{Range, RangeInclusive};

use crate::codec::{Unusual, check_size, require};
use crate::multiversion;

pub(super) const DAMAGED: Unusual = Unusual("damaged JPEG");

/// Each coefficient of three components can come in five scans.
const MOST_SCANS: usize = 3 * 64 * (HIGHEST_BIT as usize + 1);
/// The most low bits that a scan may leave for later. With more, a coefficient could overflow.
const HIGHEST_BIT: u8 = 4;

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
    id: u8,
    /// In row-major order.
    pub quantizer: [i16; 64],
}

/// One component of a scan.
#[derive(Debug, Clone)]
pub(super) struct Part {
    pub component: usize,
    /// Where the file defines its Huffman tables. One that the scan does not use is empty.
    pub dc: Range<usize>,
    pub ac: Range<usize>,
}

/// What a scan holds, and where.
#[derive(Debug, Clone)]
pub(super) struct ScanData {
    pub span: Range<usize>,
    pub restart_interval: usize,
    pub parts: Vec<Part>,
    /// Its coefficients, in the file's order.
    pub band: RangeInclusive<u8>,
    /// Their lowest bit that it gives, and whether it gives only that one.
    pub bit: u8,
    pub refines: bool,
}

/// What a checked file says about itself.
#[derive(Debug, Clone)]
pub struct Header {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// What Pillow's `info` is made from, in order: whole application segments and comments, and the marker of a
    /// progressive frame.
    pub metadata: Vec<Range<usize>>,
    /// How many of its components are decoded.
    channels: usize,
    /// Luma samples for each chroma sample, across and down.
    pub(super) sampling: (usize, usize),
    pub(super) components: Vec<Component>,
    /// A baseline file has one.
    pub(super) scans: Vec<ScanData>,
}

/// What the segments have said so far.
#[derive(Default)]
struct Segments<'a> {
    frame: Option<&'a [u8]>,
    is_progressive: bool,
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
    /// Checks every marker of a file, those within its scans too.
    pub fn parse(bytes: &[u8]) -> Result<Self, Unusual> {
        require(bytes.starts_with(&[0xFF, 0xD8]), DAMAGED)?;
        let (mut segments, mut header, mut position) = (Segments::default(), None::<Self>, 2);
        loop {
            let Some(&[0xFF, marker, high, low]) = bytes.get(position..position + 4) else { return Err(DAMAGED) };
            let start = position + 4;
            position += 2 + number(high, low);
            let body = bytes.get(start..position).ok_or(DAMAGED)?;
            if marker != 0xDA {
                require(
                    header.is_none() || matches!(marker, 0xC4 | 0xDD),
                    Unusual("JPEG with metadata between its scans"),
                )?;
                segments.add(marker, body, start)?;
                continue;
            }
            let mut known = header.take().map_or_else(|| segments.header(), Ok)?;
            let mut scan = segments.scan(body, &known)?;
            scan.span = position..position + known.scan_length(&scan, &bytes[position..])?;
            position = scan.span.end;
            known.scans.push(scan);
            match (bytes[position + 1] == 0xD9, segments.is_progressive) {
                (true, false) => return Ok(known),
                (true, true) => return known.check_progression().map(|()| known),
                (false, true) if known.scans.len() < MOST_SCANS => header = Some(known),
                _ => return Err(DAMAGED),
            }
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

    /// Whether its coefficients come in several scans. It then has no [`Index`](super::Index).
    pub fn is_progressive(&self) -> bool {
        self.scans.len() > 1
    }

    /// A component's blocks across and down in each MCU.
    pub(super) fn sampling_of(&self, component: usize) -> (usize, usize) {
        if component == 0 { self.sampling } else { (1, 1) }
    }

    /// How many of a component's blocks it takes to cover the image, across and down.
    pub(super) fn blocks_of(&self, component: usize) -> (usize, usize) {
        let (across, down) = if component == 0 { (1, 1) } else { self.sampling };
        (self.width.div_ceil(8 * across), self.height.div_ceil(8 * down))
    }

    /// A scan's MCUs across and down. In a scan of one component, each is a block.
    pub(super) fn units_of(&self, scan: &ScanData) -> (usize, usize) {
        self.blocks_of(if let [part] = &scan.parts[..] { part.component } else { 1 })
    }

    pub(super) fn mcus(&self) -> usize {
        self.width.div_ceil(8 * self.sampling.0) * self.height.div_ceil(8 * self.sampling.1)
    }

    /// A scan may hold only stuffed bytes and the expected restart markers.
    fn scan_length(&self, scan: &ScanData, data: &[u8]) -> Result<usize, Unusual> {
        let (across, down) = self.units_of(scan);
        let mut from = 0;
        for restart in 0..(across * down - 1).checked_div(scan.restart_interval).unwrap_or(0) {
            from =
                2 + next_marker(data, from).filter(|at| data[at + 1] == 0xD0 + (restart % 8) as u8).ok_or(DAMAGED)?;
        }
        next_marker(data, from).ok_or(DAMAGED)
    }

    /// Each coefficient must come in order, down to its last bit. libjpeg guesses at those that are left rough.
    fn check_progression(&self) -> Result<(), Unusual> {
        let mut known_bits = [[None; 64]; 3];
        for (scan, part) in self.scans.iter().flat_map(|scan| scan.parts.iter().map(move |part| (scan, part))) {
            let known = &mut known_bits[part.component];
            require(*scan.band.start() == 0 || known[0].is_some(), DAMAGED)?;
            for known in &mut known[usize::from(*scan.band.start())..=usize::from(*scan.band.end())] {
                require(known.replace(scan.bit) == scan.refines.then_some(scan.bit + 1), DAMAGED)?;
            }
        }
        let is_complete = known_bits[..self.components.len()].as_flattened().iter().all(|&known| known == Some(0));
        require(is_complete, Unusual("progressive JPEG without its last scans"))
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
            0xC0..=0xC2 => {
                require(self.frame.replace(body).is_none(), DAMAGED)?;
                self.is_progressive = marker == 0xC2;
                self.metadata.extend(self.is_progressive.then(|| start - 4..start - 2));
            }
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

    fn header(&mut self) -> Result<Header, Unusual> {
        let Some(&[precision, h0, h1, w0, w1, count, ref frame @ ..]) = self.frame else { return Err(DAMAGED) };
        let (width, height, channels) = (number(w0, w1), number(h0, h1), usize::from(count));
        require(precision == 8, Unusual("JPEG that is not 8 bits deep"))?;
        require(channels == 1 || channels == 3, Unusual("CMYK JPEG"))?;
        require(frame.len() == 3 * channels && width.max(height) <= 65500, DAMAGED)?;
        check_size(width, height)?;

        let mut components = Vec::new();
        for declared in frame.chunks(3) {
            let values = self.quantizers.get(usize::from(declared[2])).copied().flatten().ok_or(DAMAGED)?;
            let mut quantizer = [0; 64];
            for (&place, &value) in ZIGZAG.iter().zip(values) {
                quantizer[usize::from(place)] = value.into();
            }
            components.push(Component { id: declared[0], quantizer });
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
        let metadata = std::mem::take(&mut self.metadata);
        Ok(Header { width, height, metadata, channels, sampling, components, scans: Vec::new() })
    }

    /// Reads the segment that starts a scan.
    fn scan(&self, body: &[u8], header: &Header) -> Result<ScanData, Unusual> {
        let &[count, ref selectors @ .., first, last, bits] = body else { return Err(DAMAGED) };
        let (count, bit, refines) = (usize::from(count), bits & 15, bits >> 4 != 0);
        require(count > 0 && selectors.len() == 2 * count, DAMAGED)?;
        if self.is_progressive {
            let is_band = if first == 0 { last == 0 } else { (first..64).contains(&last) && count == 1 };
            require(is_band && (!refines || bits >> 4 == bit + 1), DAMAGED)?;
            require(bit <= HIGHEST_BIT, Unusual("JPEG with very rough scans"))?;
        } else {
            require((first, last, bits) == (0, 63, 0), DAMAGED)?;
            require(count == header.components.len(), Unusual("JPEG with several scans"))?;
        }
        let table = |class: usize, slot: u8, is_used: bool| match self.huffman[class].get(usize::from(slot)) {
            _ if !is_used => Ok(0..0),
            table => table.cloned().flatten().ok_or(Unusual("JPEG without its tables")),
        };
        // They must come in the frame's order.
        let mut components = header.components.iter().enumerate();
        let parts = selectors.chunks(2).map(|selector| {
            let (component, _) = components.find(|(_, it)| it.id == selector[0]).ok_or(DAMAGED)?;
            let (dc, ac) = (table(0, selector[1] >> 4, first == 0 && !refines)?, table(1, selector[1] & 15, last > 0)?);
            Ok(Part { component, dc, ac })
        });
        let (parts, restart_interval) = (parts.collect::<Result<_, _>>()?, self.restart_interval);
        Ok(ScanData { span: 0..0, restart_interval, parts, band: first..=last, bit, refines })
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
