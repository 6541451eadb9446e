//! The orientation that a camera recorded.

use memchr::memmem::find;

use super::header::Header;

const ORIENTATION_TAG: u32 = 0x0112;
const SHORT: u32 = 3;

/// EXIF's orientation, which is 1 for a file with none; or `None` if the file states it in some rarer way.
pub fn orientation(bytes: &[u8], header: &Header) -> Option<u32> {
    let segments = || header.metadata.iter().map(|segment| &bytes[segment.clone()]);
    let exif =
        segments().find_map(|segment| Some(&segment[find(&segment[..segment.len().min(10)], b"Exif\0\0")? + 6..]));
    match exif.map(in_tiff) {
        Some(Some(Some(orientation))) => Some(orientation),
        Some(None) => None,
        _ => segments().all(|segment| find(segment, b"tiff:Orientation").is_none()).then_some(1),
    }
}

/// The orientation that OpenCV, torchvision and torchcodec all read, or `None` if they might not agree. Some take the
/// first APP1 segment for EXIF whatever it holds, and some give up at an entry that they can't follow.
pub fn undisputed_orientation(bytes: &[u8], header: &Header) -> Option<u32> {
    let segments = header.metadata.iter().map(|segment| &bytes[segment.clone()]).filter(|segment| segment[1] == 0xE1);
    let mut stated = 1;
    for (index, segment) in segments.enumerate() {
        let tiff = Tiff(segment.get(10..).unwrap_or_default());
        if segment[4..].starts_with(b"Exif\0\0") || tiff.directory().is_some() {
            let orientation = in_tiff(tiff.0)?.unwrap_or(1);
            let is_plain = index == 0 && segment[4..].starts_with(b"Exif\0\0") && tiff.is_sound() == Some(true);
            stated = (stated == 1 && (orientation == 1 || is_plain)).then_some(orientation)?;
        }
    }
    (1..=8).contains(&stated).then_some(stated)
}

#[derive(Clone, Copy)]
struct Tiff<'a>(&'a [u8]);

impl Tiff<'_> {
    fn number(self, at: usize, length: usize) -> Option<u32> {
        let (bytes, push) = (self.0.get(at..at + length)?.iter(), |sum: u32, &byte: &u8| sum << 8 | u32::from(byte));
        Some(if self.0.starts_with(b"II") { bytes.rev().fold(0, push) } else { bytes.fold(0, push) })
    }

    /// Where each entry of the first directory is.
    fn directory(self) -> Option<impl Iterator<Item = usize>> {
        let start = self.number(4, 4).filter(|_| self.number(2, 2) == Some(42))? as usize;
        Some((0..self.number(start, 2)? as usize).map(move |index| start + 2 + 12 * index))
    }

    /// Whether that directory is in order, and all its values lie within the data.
    fn is_sound(self) -> Option<bool> {
        let mut last_tag = None;
        for entry in self.directory()? {
            let (tag, kind, count) = (self.number(entry, 2), self.number(entry + 2, 2)?, self.number(entry + 4, 4)?);
            let length = count as usize * [0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8].get(kind as usize)?;
            let start = if length > 4 { self.number(entry + 8, 4)? as usize } else { entry + 8 };
            if tag <= last_tag || start + length.max(4) > self.0.len() {
                return Some(false);
            }
            last_tag = tag;
        }
        Some(self.0.starts_with(b"II") || self.0.starts_with(b"MM"))
    }
}

/// `None` if it is damaged.
fn in_tiff(tiff: &[u8]) -> Option<Option<u32>> {
    let tiff = Tiff(tiff);
    for entry in tiff.directory()? {
        if tiff.number(entry, 2)? == ORIENTATION_TAG {
            return tiff.number(entry + 8, 2).filter(|_| tiff.number(entry + 2, 2) == Some(SHORT)).map(Some);
        }
    }
    Some(None)
}

#[cfg(test)]
mod tests {
    use super::in_tiff;

    #[test]
    fn damage_never_panics() {
        let whole = *b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0";
        assert_eq!(in_tiff(&whole), Some(Some(6)));
        for (at, byte) in (0..whole.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = whole;
            damaged[at] = byte;
            assert!((0..20).all(|length| in_tiff(&damaged[..length]).flatten().is_none_or(|_| at < 10)));
        }
    }
}
