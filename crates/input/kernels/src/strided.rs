//! Copies bytes that lie at any strides, as NumPy's and torch's views do, into planes.

use crate::image::Image;
use crate::image::interleave::split;

/// Bytes that belong to someone else.
#[derive(Debug, Clone, Copy)]
pub struct Strided {
    /// The first channel of the first pixel.
    pub start: *const u8,
    /// The rows, the columns and the channels, none of them zero.
    pub lengths: [usize; 3],
    /// The bytes from one to the next, in the same order. They may be negative or zero.
    pub strides: [isize; 3],
}

impl Strided {
    /// A copy.
    ///
    /// # Safety
    /// Every element must be readable, and all must lie in one allocation.
    pub unsafe fn to_image(self) -> Image {
        let ([height, width, channels], [down, across, deep]) = (self.lengths, self.strides);
        let mut image = Image::new(width, height, channels);
        for y in 0..height {
            let row = self.start.wrapping_offset(y as isize * down);
            if channels == 3 && across == 3 && deep.abs() == 1 {
                // SAFETY: three neighbouring channels in each of a row's neighbouring pixels leave no gap.
                let pixels = unsafe { std::slice::from_raw_parts(row.offset(2 * deep.min(0)), 3 * width) };
                let mut planes = image.rgb_mut().map(|plane| &mut plane[y * width..][..width]);
                if deep < 0 {
                    planes.reverse();
                }
                split(pixels, 3, &mut planes);
                continue;
            }
            for channel in 0..channels {
                let (from, to) = (row.wrapping_offset(channel as isize * deep), image.row_mut(channel, y));
                if across == 1 {
                    // SAFETY: these are the elements of one row of one channel.
                    to.copy_from_slice(unsafe { std::slice::from_raw_parts(from, width) });
                } else {
                    // SAFETY: each is an element.
                    to.iter_mut().zip(0..).for_each(|(out, x)| *out = unsafe { *from.offset(x * across) });
                }
            }
        }
        image
    }
}
