//! Where each pixel of torchvision's `affine`, `rotate` and `perspective` samples its input. As an operator it is for
//! checking that the installed torch multiplies matrices in the same order.

use stoker_kernels::image::{Image, Rect};
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::sample::{Float, Sample};
use crate::shape::{Element, Shape};

/// It makes two planes of floats, across and down, in which the input spans -1 to 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TorchGrid {
    /// The output's width and height.
    pub size: (usize, usize),
    across: [f32; 3],
    down: [f32; 3],
    /// What a perspective divides by.
    depth: Option<[f32; 3]>,
    /// Whether the product of the matrices fuses its multiplies and adds, which depends on the CPU.
    fuses: bool,
}

impl TorchGrid {
    /// Takes the 6 coefficients of an affine transform or the 8 of a perspective, the input's size, the output's, and
    /// whether it fuses. It refuses a perspective whose horizon is in view, where torch's arithmetic overflows.
    pub(super) fn read(arguments: &[Argument]) -> Option<Self> {
        let (matrix, input, size, fuses): (Vec<f32>, [u16; 2], [u16; 2], _) = parse(arguments)?;
        let depth = match *matrix.get(6..)? {
            [] => None,
            [x, y] => Some([x, y, 1.0]),
            _ => return None,
        };
        let [width, height] = size.map(f32::from);
        let corners = [(width, 0.0), (0.0, height), (width, height)];
        let is_near = |[dx, dy, _]: [f32; 3]| corners.iter().all(|(x, y)| x * dx + y * dy + 1.0 > 0.01);
        let [across, down] =
            [0, 1].map(|axis| [0, 1, 2].map(|at| matrix[3 * axis + at] / (0.5 * f32::from(input[axis]))));
        let is_tame = across.iter().chain(&down).chain(&matrix).all(|value| value.abs() < 1e6);
        (is_tame && depth.is_none_or(is_near)).then(|| Self {
            size: (size[0].into(), size[1].into()),
            across,
            down,
            depth,
            fuses,
        })
    }

    /// Fills in the positions of the pixels of row `y` from column `left` on.
    pub(super) fn row(&self, left: usize, y: usize, across: &mut [f32], down: &mut [f32]) {
        let (width, height) = (self.size.0 as f32, self.size.1 as f32);
        let origin = if self.depth.is_some() { (0.5, 0.5) } else { ((1.0 - width) * 0.5, (1.0 - height) * 0.5) };
        let start = (origin.0 + left as f32, origin.1 + y as f32);
        project(self, self.across, start, across);
        project(self, self.down, start, down);
    }
}

multiversion! {
    fn project(grid: &TorchGrid, weights: [f32; 3], start: (f32, f32), out: &mut [f32]) {
        let (fuses, depth) = (grid.fuses, grid.depth);
        for (index, out) in out.iter_mut().enumerate() {
            let (x, y) = (start.0 + index as i32 as f32, start.1);
            let dot = |[dx, dy, one]: [f32; 3]| if fuses { y.mul_add(dy, x * dx) + one } else { x * dx + y * dy + one };
            *out = match depth {
                Some(depth) => dot(weights) / dot(depth) - 1.0,
                None => dot(weights),
            };
        }
    }
}

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    TorchGrid::read(arguments).map(Op::from)
}

impl Operator for TorchGrid {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        single(inputs).map(|_| Shape { element: Element::F32, ..Shape::pixels(self.size.0, self.size.1, 2) })
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, _: Rect, _: &[Shape], _: usize) -> Rect {
        Rect::of_size(1, 1)
    }

    fn compute(&self, _: Image, call: &Call) -> Image {
        let (mut out, region) = (call.output.allocate(call.region), call.region);
        let (mut across, mut down) = (vec![0.0; region.width], vec![0.0; region.width]);
        for y in 0..region.height {
            self.row(region.x, region.y + y, &mut across, &mut down);
            for (channel, row) in [&across, &down].into_iter().enumerate() {
                Float::all_mut(out.row_mut(channel, y))
                    .iter_mut()
                    .zip(row)
                    .for_each(|(out, &at)| *out = Float::store(at));
            }
        }
        out
    }
}
