//! Pixels, kept as one plane for each channel: gray and colour then share their loops, and the loops vectorize.

use std::cell::RefCell;

use super::interleave::{merge, split};

/// Bytes after the last plane, so that a vector load or store may start at any pixel.
pub(crate) const SLACK: usize = 256;

/// Each thread keeps a few small buffers. Clearing new ones would cost a tenth as much as using them.
const MOST_SPARES: usize = 4;
const LARGEST_SPARE: usize = 1 << 20;
thread_local!(static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });

/// A rectangle of pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rect {
    /// All of an image of this size.
    pub fn of_size(width: usize, height: usize) -> Self {
        Self { x: 0, y: 0, width, height }
    }

    /// The first column beyond it.
    #[inline]
    pub fn right(self) -> usize {
        self.x + self.width
    }

    /// The first row beyond it.
    #[inline]
    pub fn bottom(self) -> usize {
        self.y + self.height
    }

    /// In pixels.
    #[inline]
    pub fn area(self) -> usize {
        self.width * self.height
    }

    /// Whether all of `other` lies within it.
    pub fn contains(self, other: Self) -> bool {
        self.union(other) == self
    }

    /// The smallest rectangle that holds both.
    pub fn union(self, other: Self) -> Self {
        let (x, y) = (self.x.min(other.x), self.y.min(other.y));
        Self { x, y, width: self.right().max(other.right()) - x, height: self.bottom().max(other.bottom()) - y }
    }

    /// With `margin` more pixels on each side, as far as `bounds` go, which start at the origin.
    pub fn grown(self, margin: usize, bounds: Self) -> Self {
        let (x, y) = (self.x.saturating_sub(margin), self.y.saturating_sub(margin));
        let (right, bottom) = ((self.right() + margin).min(bounds.width), (self.bottom() + margin).min(bounds.height));
        Self { x, y, width: right - x, height: bottom - y }
    }

    /// Takes `inner` from this rectangle's coordinates to its parent's.
    pub fn place(self, inner: Self) -> Self {
        Self { x: self.x + inner.x, y: self.y + inner.y, ..inner }
    }

    /// The reverse of [`place`](Self::place).
    pub fn locate(self, inner: Self) -> Self {
        Self { x: inner.x - self.x, y: inner.y - self.y, ..inner }
    }
}

/// Planes of bytes. Decoders give 1 (gray), 3 (RGB) or 4 (RGBA).
pub struct Image {
    width: usize,
    height: usize,
    channels: usize,
    data: Vec<u8>,
}

impl Image {
    /// An image whose pixels are arbitrary, for the caller to overwrite.
    pub fn new(width: usize, height: usize, channels: usize) -> Self {
        assert!(width > 0 && height > 0 && channels > 0);
        let length = width * height * channels + SLACK;
        let spare = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            spares.iter().rposition(|spare| spare.len() >= length).map(|index| spares.remove(index))
        });
        Self { width, height, channels, data: spare.ok().flatten().unwrap_or_else(|| vec![0; length]) }
    }

    /// A black image for keeping. It takes no spare buffer, which might be far too large.
    pub(crate) fn to_keep(width: usize, height: usize, channels: usize) -> Self {
        Self { width, height, channels, data: vec![0; width * height * channels + SLACK] }
    }

    /// Takes the first `channels` bytes of every `step`.
    pub fn from_interleaved(pixels: &[u8], width: usize, height: usize, channels: usize, step: usize) -> Self {
        assert!(pixels.len() == width * height * step && (1..=step).contains(&channels));
        let mut image = Self::to_keep(width, height, channels);
        split(pixels, step, &mut Vec::from_iter(image.planes_mut()));
        image
    }

    /// Writes its channels side by side, a pixel to every `step` bytes, and 255 in the bytes left over.
    pub fn write_interleaved(&self, step: usize, out: &mut [u8]) {
        static FULL: [u8; 4096] = [255; 4096];
        assert!(out.len() == self.area() * step && self.channels <= step);
        let mut planes = vec![&FULL[..]; step];
        for (index, out) in out.chunks_mut(FULL.len() * step).enumerate() {
            planes.iter_mut().zip(self.planes()).for_each(|(part, plane)| *part = &plane[index * FULL.len()..]);
            merge(&planes, out);
        }
    }

    /// In pixels.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// In pixels.
    #[inline]
    pub fn height(&self) -> usize {
        self.height
    }

    /// How many planes it has.
    #[inline]
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// All of the image.
    pub fn bounds(&self) -> Rect {
        Rect::of_size(self.width, self.height)
    }

    /// The pixels in a plane.
    #[inline]
    pub fn area(&self) -> usize {
        self.width * self.height
    }

    /// Every plane, one after another.
    #[inline]
    pub fn samples(&self) -> &[u8] {
        &self.data[..self.area() * self.channels]
    }

    /// Every plane, one after another.
    #[inline]
    pub fn samples_mut(&mut self) -> &mut [u8] {
        let length = self.area() * self.channels;
        &mut self.data[..length]
    }

    /// One channel's rows.
    #[inline]
    pub fn plane(&self, channel: usize) -> &[u8] {
        &self.samples()[channel * self.area()..][..self.area()]
    }

    /// One channel's rows.
    #[inline]
    pub fn plane_mut(&mut self, channel: usize) -> &mut [u8] {
        let area = self.area();
        &mut self.samples_mut()[channel * area..][..area]
    }

    /// One row of one channel.
    #[inline]
    pub fn row(&self, channel: usize, y: usize) -> &[u8] {
        &self.plane(channel)[y * self.width..][..self.width]
    }

    /// One row of one channel.
    #[inline]
    pub fn row_mut(&mut self, channel: usize, y: usize) -> &mut [u8] {
        let width = self.width;
        &mut self.plane_mut(channel)[y * width..][..width]
    }

    /// Each plane in turn.
    #[inline]
    pub fn planes(&self) -> impl Iterator<Item = &[u8]> {
        self.samples().chunks_exact(self.area())
    }

    /// Each plane in turn.
    #[inline]
    pub fn planes_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let area = self.area();
        self.samples_mut().chunks_exact_mut(area)
    }

    /// The first three planes.
    pub fn rgb_mut(&mut self) -> [&mut [u8]; 3] {
        let mut planes = self.planes_mut();
        [(); 3].map(|()| planes.next().expect("a colour image"))
    }

    /// Everything from the start of a row, with at least 256 bytes after the row's end.
    #[inline]
    pub fn tail(&self, channel: usize, y: usize) -> &[u8] {
        assert!(channel < self.channels && y < self.height);
        &self.data[(channel * self.height + y) * self.width..]
    }

    /// See [`tail`](Self::tail). A store that runs past the row lands on later rows, so write them in order.
    pub(crate) fn tail_mut(&mut self, channel: usize, y: usize) -> &mut [u8] {
        assert!(channel < self.channels && y < self.height);
        &mut self.data[(channel * self.height + y) * self.width..]
    }

    /// The same image in no more memory than it needs, for keeping.
    pub fn trimmed(mut self) -> Self {
        self.data.truncate(self.area() * self.channels + SLACK);
        self.data.shrink_to_fit();
        self
    }

    /// Forgets the alpha plane, if there is one.
    pub fn drop_alpha(&mut self) {
        self.channels = self.channels.min(3);
    }
}

impl Clone for Image {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.width, self.height, self.channels);
        copy.samples_mut().copy_from_slice(self.samples());
        copy
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if self.data.len() <= LARGEST_SPARE {
            let _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                spares.push(std::mem::take(&mut self.data));
                if spares.len() > MOST_SPARES {
                    let smallest = (0..spares.len()).min_by_key(|&index| spares[index].len());
                    spares.remove(smallest.unwrap_or(0));
                }
            });
        }
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.bounds() == other.bounds() && self.samples() == other.samples()
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let start = &self.samples()[..self.samples().len().min(16)];
        write!(formatter, "Image {}x{}x{} starting {start:?}", self.width, self.height, self.channels)
    }
}
