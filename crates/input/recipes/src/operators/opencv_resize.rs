//! `cv2.resize`, nearest or linear.

use stoker_kernels::image::{Image, Rect};
use stoker_kernels::opencv::resize::{Taps, resize};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties, single};
use crate::shape::Shape;

/// Each output reads at most two inputs each way, however much it shrinks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpencvResize {
    /// The width and the height.
    pub size: [usize; 2],
    /// Whether it is `INTER_LINEAR`, and not `INTER_NEAREST`.
    pub is_linear: bool,
}

impl OpencvResize {
    fn taps(&self, input: Shape, axis: usize, index: usize) -> Taps {
        let (length, source) = (self.size[axis], [input.width, input.height][axis]);
        if self.is_linear {
            Taps::linear(index, length, source, axis == 0)
        } else {
            Taps::nearest(index, length, source)
        }
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    parse(arguments).map(|(size, is_linear)| OpencvResize { size, is_linear }.into())
}

impl Operator for OpencvResize {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        single(inputs).filter(|input| input.is_pixels()).map(|input| input.sized(self.size[0], self.size[1]))
    }

    fn properties(&self) -> Properties {
        Properties { gray: Gray::Kept, ..Properties::EXACT }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], _: usize) -> Rect {
        let [x, y] = [(0, region.x), (1, region.y)].map(|(axis, first)| self.taps(inputs[0], axis, first).indexes[0]);
        let [right, bottom] = [(0, region.right()), (1, region.bottom())]
            .map(|(axis, end)| self.taps(inputs[0], axis, end - 1).indexes[1] + 1);
        Rect { x, y, width: right - x, height: bottom - y }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let (region, input, given) = (call.region, call.inputs[0], self.needs(call.region, call.inputs, 0));
        let columns: Vec<_> = (region.x..region.right()).map(|x| self.taps(input, 0, x).after(given.x)).collect();
        let rows: Vec<_> = (region.y..region.bottom()).map(|y| self.taps(input, 1, y).after(given.y)).collect();
        resize(&image, &columns, &rows)
    }
}
