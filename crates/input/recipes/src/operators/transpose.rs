//! Pillow's `transpose`: flips and quarter turns, of any type.

use stoker_kernels::image::{Image, Rect};
use stoker_kernels::turn::{mirror, transpose};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// Up to three steps, in the order of its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transpose {
    /// Rows and columns swap.
    pub swaps: bool,
    /// Left and right swap.
    pub mirrors: bool,
    /// Top and bottom swap.
    pub flips: bool,
}

impl Transpose {
    /// Only left and right swap.
    pub const MIRROR: Self = Self { swaps: false, mirrors: true, flips: false };
    /// Only top and bottom swap.
    pub const FLIP: Self = Self { swaps: false, mirrors: false, flips: true };
}

/// Takes one of `Image.Transpose`.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (method,): (u8,) = parse(arguments)?;
    let (swaps, mirrors, flips) =
        (matches!(method, 2 | 4..=6), matches!(method, 0 | 3 | 4 | 6), matches!(method, 1..=3 | 6));
    (method <= 6).then(|| Transpose { swaps, mirrors, flips }.into())
}

impl Operator for Transpose {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        single(inputs).map(|input| if self.swaps { input.sized(input.height, input.width) } else { input })
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, is_cheap: true, ..Properties::EXACT }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let output = self.output(inputs).expect("it accepted this input");
        let x = if self.mirrors { output.width - region.right() } else { region.x };
        let y = if self.flips { output.height - region.bottom() } else { region.y };
        if self.swaps {
            Rect { x: y, y: x, width: region.height, height: region.width }
        } else {
            Rect { x, y, ..region }
        }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        let pixel = call.output.pixel_bytes();
        if self.swaps {
            image = if pixel == 1 { transpose(&image) } else { transpose_wide(&image, pixel) };
        }
        if self.mirrors {
            mirror(&mut image);
            if pixel > 1 {
                // That reversed the bytes of each pixel too.
                image.samples_mut().chunks_exact_mut(pixel).for_each(<[u8]>::reverse);
            }
        }
        if self.flips {
            flip(&mut image);
        }
        image
    }
}

fn flip(image: &mut Image) {
    let width = image.width();
    for plane in image.planes_mut() {
        let mut rows = plane.chunks_exact_mut(width);
        while let (Some(upper), Some(lower)) = (rows.next(), rows.next_back()) {
            upper.swap_with_slice(lower);
        }
    }
}

/// For pixels of several bytes.
fn transpose_wide(image: &Image, pixel: usize) -> Image {
    let mut out = Image::new(image.height() * pixel, image.width() / pixel, image.channels());
    for (from, to) in image.planes().zip(out.planes_mut()) {
        for (x, column) in to.chunks_exact_mut(image.height() * pixel).enumerate() {
            for (out, row) in column.chunks_exact_mut(pixel).zip(from.chunks_exact(image.width())) {
                out.copy_from_slice(&row[x * pixel..][..pixel]);
            }
        }
    }
    out
}
