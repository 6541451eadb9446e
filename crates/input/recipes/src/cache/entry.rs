//! An entry's format: bands of rows from the top. A band has each channel's rows in turn, then a checksum.
//!
//! A reader fetches and checks only the bands that it needs. The checksum is seeded by the key and the band's place,
//! so sound bytes in the wrong file or position fail too.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use stoker_kernels::image::{Image, Rect};
use twox_hash::XxHash3_64;

use crate::shape::Shape;

const BAND_ROWS: usize = 8;
const CHECKSUM_BYTES: usize = 8;
/// How much moves in one system call: little enough to stay in the core's own cache.
const CHUNK_BYTES: usize = 128 << 10;

/// Names an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub(super) hash: u128,
    pub(super) shape: Shape,
    pub(super) is_transient: bool,
}

pub(super) fn length(shape: Shape) -> u64 {
    (shape.bytes() + shape.height.div_ceil(BAND_ROWS) * CHECKSUM_BYTES) as u64
}

fn rows(band: usize, shape: Shape) -> Range<usize> {
    band * BAND_ROWS..shape.height.min((band + 1) * BAND_ROWS)
}

fn checksum(key: Key, band: usize, pixels: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (XxHash3_64::oneshot(pixels) ^ (key.hash as u64).wrapping_add(band as u64)).to_le_bytes()
}

pub(super) fn write(file: &mut File, key: Key, image: &Image) -> io::Result<()> {
    assert_eq!(Shape::of(image), key.shape);
    let mut chunk = Vec::new();
    for band in 0..image.height().div_ceil(BAND_ROWS) {
        let (start, rows) = (chunk.len(), rows(band, key.shape));
        for channel in 0..image.channels() {
            chunk.extend_from_slice(&image.plane(channel)[rows.start * image.width()..rows.end * image.width()]);
        }
        chunk.extend(checksum(key, band, &chunk[start..]));
        if chunk.len() >= 8 * CHUNK_BYTES {
            file.write_all(&chunk)?;
            chunk.clear();
        }
    }
    file.write_all(&chunk)
}

pub(super) fn read(file: &File, start: u64, key: Key, region: Rect) -> io::Result<Image> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let shape = key.shape;
    let band_bytes = BAND_ROWS * shape.width * shape.channels + CHECKSUM_BYTES;
    let at_once = CHUNK_BYTES.div_ceil(band_bytes);
    let bands = region.y / BAND_ROWS..region.bottom().div_ceil(BAND_ROWS);
    let mut image = Image::new(region.width, region.height, shape.channels);
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(at_once * band_bytes), 0);
        for first in bands.clone().step_by(at_once) {
            let end = (bands.end.min(first + at_once) * band_bytes).min(length(shape) as usize);
            let chunk = &mut buffer[..end - first * band_bytes];
            file.read_exact_at(chunk, start + (first * band_bytes) as u64)?;
            for (band, bytes) in (first..).zip(chunk.chunks(band_bytes)) {
                let (pixels, stored) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
                if stored != checksum(key, band, pixels) {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                let rows = rows(band, shape);
                for (channel, plane) in pixels.chunks(rows.len() * shape.width).enumerate() {
                    for y in rows.start.max(region.y)..rows.end.min(region.bottom()) {
                        let row = &plane[(y - rows.start) * shape.width..][region.x..region.right()];
                        image.row_mut(channel, y - region.y).copy_from_slice(row);
                    }
                }
            }
        }
        Ok(image)
    })
}
