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

/// `None` if it is damaged.
fn in_tiff(tiff: &[u8]) -> Option<Option<u32>> {
    let number = |at: usize, length: usize| {
        let (bytes, push) = (tiff.get(at..at + length)?.iter(), |sum: u32, &byte: &u8| sum << 8 | u32::from(byte));
        Some(if tiff.starts_with(b"II") { bytes.rev().fold(0, push) } else { bytes.fold(0, push) })
    };
    let directory = number(4, 4).filter(|_| number(2, 2) == Some(42))? as usize;
    for entry in (0..number(directory, 2)? as usize).map(|index| directory + 2 + 12 * index) {
        if number(entry, 2)? == ORIENTATION_TAG {
            return number(entry + 8, 2).filter(|_| number(entry + 2, 2) == Some(SHORT)).map(Some);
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
