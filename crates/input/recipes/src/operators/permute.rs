//! Reorders channels, as from RGB to OpenCV's BGR.

use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::Layout;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// For each channel of the output, the channel of the input that it copies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permute(pub Vec<usize>);

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(order,)| Permute(order).into())
}

impl Operator for Permute {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let input = single(inputs).filter(|input| input.layout == Layout::Planar)?;
        self.0.iter().all(|&channel| channel < input.channels).then_some(Shape { channels: self.0.len(), ..input })
    }

    fn properties(&self) -> Properties {
        let gray = if self.0.len() == 3 { Gray::Unchanged } else { Gray::Lost };
        Properties { gray, is_cheap: true, ..Properties::EXACT }
    }

    fn compute(&self, mut image: Image, call: &Call) -> Image {
        if image.channels() == 3 && self.0 == [2, 1, 0] {
            let [red, _, blue] = image.rgb_mut();
            red.swap_with_slice(blue);
            return image;
        }
        let mut out = call.output.allocate(call.region);
        out.planes_mut().zip(&self.0).for_each(|(plane, &channel)| plane.copy_from_slice(image.plane(channel)));
        out
    }
}
