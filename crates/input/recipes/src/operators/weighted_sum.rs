//! NumPy's `(first * a + second * b).astype(uint8)`, which is how MixUp blends two images.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::shape::Shape;

/// The weights of its two inputs. The sum is of doubles, and is truncated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WeightedSum([f64; 2]);

/// Takes the second image and both weights, unless a sum might not fit in a byte.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let [Argument::Input, weights @ ..] = arguments else { return None };
    let (first, second): (f64, f64) = parse(weights)?;
    (first >= 0.0 && second >= 0.0 && first + second < 1.001).then(|| WeightedSum([first, second]).into())
}

impl Operator for WeightedSum {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let &[first, second] = inputs else { return None };
        (first == second && first.is_pixels()).then_some(first)
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        add(image.samples_mut(), call.others[0].samples(), self.0);
        image
    }
}

multiversion! {
    avx512 fn add(values: &mut [u8], others: &[u8], weights: [f64; 2]) {
        for (value, &other) in values.iter_mut().zip(others) {
            let sum = f64::from(*value) * weights[0] + f64::from(other) * weights[1];
            // SAFETY: `read` allows only weights with which the sum is from 0 to under 256.
            *value = unsafe { sum.to_int_unchecked::<i32>() } as u8;
        }
    }
}
