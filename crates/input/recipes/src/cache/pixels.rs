//! Entries for the nodes of recipes. The body is the node's planes, one after another.

use std::cell::RefCell;

use stoker_kernels::image::{Image, Rect};
use twox_hash::XxHash3_128;

use super::entry::{CHUNK, READ_BYTES};
use super::{Cache, Entry};
use crate::operator::Op;
use crate::shape::Shape;

/// Smaller images decode faster than they can be looked up.
const MIN_PIXELS: usize = 64 * 64;
/// Stands for the code of the decoders and the operators.
const BUILD: u64 = include!(concat!(env!("OUT_DIR"), "/build.rs"));

/// About how much of the work for all of a node a `region` takes. A decoder must step over all that lies above it.
pub(crate) fn share_of_work(shape: Shape, region: Rect) -> f64 {
    0.6 * (region.area() as f64 / shape.bounds().area() as f64) + 0.4 * (region.bottom() as f64 / shape.height as f64)
}

/// Names a node by its source's contents and every step before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    /// Of its entry.
    pub hash: u128,
    is_transient: bool,
}

impl Key {
    fn with(self, word: u128) -> Self {
        Self { hash: XxHash3_128::oneshot([self.hash, word].map(u128::to_le_bytes).as_flattened()), ..self }
    }

    /// The key for `op` of this node, unless `op` has no [digest](Op::digest).
    pub fn then(self, op: &Op) -> Option<Self> {
        op.digest().map(|digest| self.with(digest))
    }

    /// Names a JPEG's index.
    pub(super) fn index(self) -> u128 {
        self.with(0).hash
    }

    /// Names an empty entry, which says that the file has been decoded before.
    pub(crate) fn proof(self) -> u128 {
        self.with(1).hash
    }
}

impl Cache {
    /// This cache or its transient one: whichever made the `key`.
    pub(crate) fn holder_of(&self, key: Key) -> Option<&Self> {
        if key.is_transient { self.transient() } else { Some(self) }
    }

    /// The key for a file that is decoded natively, unless it is too small to be worth an entry.
    pub fn key(&self, file: &[u8], shape: Shape) -> Option<Key> {
        self.salted_key(file, shape, BUILD)
    }

    /// The key for a file that the caller decodes itself.
    pub fn foreign_key(&self, file: &[u8], shape: Shape) -> Option<Key> {
        self.salted_key(file, shape, self.salt ^ !BUILD)
    }

    fn salted_key(&self, file: &[u8], shape: Shape, salt: u64) -> Option<Key> {
        let rest = u128::from(salt) << 64 | (shape.width << 40 | shape.height << 16 | shape.channels) as u128;
        let key = || Key { hash: XxHash3_128::oneshot(file), is_transient: self.is_transient }.with(rest);
        (shape.bounds().area() >= MIN_PIXELS).then(key)
    }

    /// Reads a region of a node that has this `shape`.
    pub fn read_pixels(&self, entry: &Entry, shape: Shape, region: Rect) -> Option<Image> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        (entry.length() == shape.bytes()).then_some(())?;
        let (mut image, stride) = (shape.allocate(region), shape.width * shape.pixel_bytes());
        let Rect { x, y, width, .. } = shape.in_planes(region);
        // Between the rows of a narrow region there are whole chunks that need not be read.
        let rows_at_once = if stride > width + 3 * CHUNK { 1 } else { (READ_BYTES / stride).max(1) };
        for (number, plane) in image.planes_mut().enumerate() {
            let start = (number * shape.height + y) * stride + x;
            if width == stride {
                self.read_parts(entry, start, &mut [plane])?;
                continue;
            }
            for (start, out) in (start..).step_by(rows_at_once * stride).zip(plane.chunks_mut(rows_at_once * width)) {
                let end = start + (out.len() / width - 1) * stride + width;
                let (first, last) = (start / CHUNK * CHUNK, end.next_multiple_of(CHUNK).min(entry.length()));
                BUFFER.with_borrow_mut(|buffer| {
                    buffer.resize(buffer.len().max(last - first), 0);
                    self.read_chunks(entry, first, &mut buffer[..last - first])?;
                    let rows = out.chunks_mut(width).zip(buffer[start - first..].chunks(stride));
                    rows.for_each(|(out, row)| out.copy_from_slice(&row[..width]));
                    Some(())
                })?;
            }
        }
        self.count_hit(entry, image.samples().len(), share_of_work(shape, region));
        Some(image)
    }
}
