//! torchvision's `adjust_sharpness` of bytes: a blend with a 3 by 3 blur, which leaves the border as it is.

use stoker_kernels::cpu::truncate;
use stoker_kernels::image::Image;
use stoker_kernels::image::color::MAX_FACTOR;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, Reach, gray_or_rgb};
use crate::shape::Shape;

/// With the weight of the blur.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchSharpness(f32);

/// Takes the factor: 1 changes nothing.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (factor,): (f64,) = parse(arguments)?;
    (0.0..f64::from(MAX_FACTOR)).contains(&factor).then(|| TorchSharpness((1.0 - factor) as f32).into())
}

impl Operator for TorchSharpness {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        gray_or_rgb(inputs)
    }

    fn properties(&self) -> Properties {
        Properties { reach: Reach::Margin(1), gray: Gray::Kept, ..Properties::EXACT }
    }

    fn compute(&self, image: Image, _: &Call) -> Image {
        let mut out = image.clone();
        if image.width() > 2 {
            for channel in 0..image.channels() {
                for y in 1..image.height() - 1 {
                    let rows = [y - 1, y, y + 1].map(|y| image.row(channel, y));
                    sharpen(rows, self.0, &mut out.row_mut(channel, y)[1..image.width() - 1]);
                }
            }
        }
        out
    }
}

multiversion! {
    /// The blur is a whole number of thirteenths, so it rounds the same in whatever order torch adds it up.
    fn sharpen(rows: [&[u8]; 3], weight: f32, out: &mut [u8]) {
        let length = out.len();
        let [upper, middle, lower] = rows.map(|row| &row[..length + 2]);
        for x in 0..length {
            let three = |row: &[u8]| u16::from(row[x]) + u16::from(row[x + 1]) + u16::from(row[x + 2]);
            let value = middle[x + 1];
            let blurred = (three(upper) + three(middle) + three(lower) + 4 * u16::from(value) + 6) / 13;
            out[x] = truncate((f32::from(blurred) - f32::from(value)).mul_add(weight, value.into()));
        }
    }
}
