//! Copies of part of an image, and of an image with a border.

use super::{Color, Image, Rect};

/// Copies a rectangle that lies within the image.
pub fn crop(image: &Image, rect: Rect) -> Image {
    let mut out = Image::new(rect.width, rect.height, image.channels());
    for channel in 0..image.channels() {
        for y in 0..rect.height {
            out.row_mut(channel, y).copy_from_slice(&image.row(channel, rect.y + y)[rect.x..rect.right()]);
        }
    }
    out
}

/// What padding holds. The last three are NumPy's modes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Border {
    /// One colour.
    Constant(Color),
    /// The nearest pixel.
    Edge,
    /// The image, mirrored about its edge pixel.
    Reflect,
    /// The image, mirrored so that the edge pixel repeats.
    Symmetric,
}

impl Border {
    /// Which of `length` pixels shows at `index`, which may lie outside them.
    pub fn source(self, index: isize, length: usize) -> Option<usize> {
        let last = length as isize - 1;
        let fold = |period: isize, far: isize| {
            let index = index.rem_euclid(period.max(1));
            index.min(far - index)
        };
        let index = match self {
            Self::Constant(_) => index,
            Self::Edge => index.clamp(0, last),
            Self::Reflect => fold(2 * last, 2 * last),
            Self::Symmetric => fold(2 * last + 2, 2 * last + 1),
        };
        (0..=last).contains(&index).then_some(index as usize)
    }
}

/// Adds `[left, top, right, bottom]` pixels.
pub fn pad(image: &Image, [left, top, right, bottom]: [usize; 4], border: Border) -> Image {
    let (width, height) = (image.width(), image.height());
    let mut out = Image::new(left + width + right, top + height + bottom, image.channels());
    let margins: Vec<_> = (0..left)
        .chain(left + width..out.width())
        .filter_map(|x| Some((x, border.source(x as isize - left as isize, width)?)))
        .collect();
    for channel in 0..image.channels() {
        if let Border::Constant(color) = border {
            out.plane_mut(channel).fill(color[channel]);
        }
        for y in 0..out.height() {
            let Some(source_y) = border.source(y as isize - top as isize, height) else { continue };
            let (from, to) = (image.row(channel, source_y), out.row_mut(channel, y));
            to[left..][..width].copy_from_slice(from);
            for &(x, source_x) in &margins {
                to[x] = from[source_x];
            }
        }
    }
    out
}
