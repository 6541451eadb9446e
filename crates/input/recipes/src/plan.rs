//! A recipe as it will be computed: the region to decode, the steps, and the form of the result.

use std::sync::Arc;

use stoker_kernels::image::tensor::{self, Elements, Layout, Patch};
use stoker_kernels::image::{Image, Rect};

use crate::op::{Op, Shape};
use crate::recipe::Recipe;

/// The form in which a recipe's result is written.
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    /// As Pillow stores pixels: one byte for gray, four for colour.
    Pixels,
    /// As a tensor.
    Tensor {
        /// What each value becomes.
        elements: Arc<Elements>,
        /// The order in memory.
        layout: Layout,
        /// What is erased afterwards, in order.
        patches: Vec<Arc<Patch>>,
    },
}

fn pixel_step(channels: usize) -> usize {
    if channels == 1 { 1 } else { 4 }
}

impl Output {
    /// The bytes that an image of this shape fills, or `None` if it can't be written this way.
    pub fn length(&self, shape: Shape) -> Option<usize> {
        let Self::Tensor { elements, patches, .. } = self else {
            return Some(shape.bounds().area() * pixel_step(shape.channels));
        };
        let pixel = shape.channels * elements.size();
        let fits = |patch: &Arc<Patch>| {
            let inside = patch.rect.area() > 0 && shape.bounds().contains(patch.rect);
            inside && [pixel, pixel * patch.rect.area()].contains(&patch.values.len())
        };
        (elements.channels() == shape.channels && patches.iter().all(fits)).then(|| shape.bytes() * elements.size())
    }

    fn write(&self, image: &Image, out: &mut [u8]) {
        match self {
            Self::Pixels => image.write_interleaved(pixel_step(image.channels()), out),
            Self::Tensor { elements, layout, patches } => {
                tensor::write(image, elements, *layout, out);
                patches
                    .iter()
                    .for_each(|patch| patch.write(image.bounds(), elements.channels(), elements.size(), *layout, out));
            }
        }
    }
}

/// What the [rules](crate::rules) rewrite.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The part of the source to start from.
    pub region: Rect,
    /// The source's channels.
    pub channels: usize,
    /// The steps.
    pub ops: Vec<Op>,
    /// The form of the result.
    pub output: Output,
}

impl Plan {
    /// The plan that follows `recipe` to the letter.
    pub fn new(recipe: &Recipe, output: Output) -> Self {
        let source = recipe.source().shape();
        Self { region: source.bounds(), channels: source.channels, ops: recipe.ops().to_vec(), output }
    }

    /// The shape that step `index` meets.
    pub fn shape_before(&self, index: usize) -> Shape {
        let start = Shape { width: self.region.width, height: self.region.height, channels: self.channels };
        self.ops[..index].iter().fold(start, |shape, op| op.output(shape).expect("rules keep every step valid"))
    }

    /// Replaces the first two neighbouring steps for which `rewrite`, given the first's index, has a replacement.
    pub(crate) fn rewrite_pair(&mut self, rewrite: impl Fn(&Self, usize, &Op, &Op) -> Option<Vec<Op>>) -> bool {
        let mut pairs = self.ops.windows(2).enumerate();
        let Some((index, ops)) =
            pairs.find_map(|(index, pair)| Some((index, rewrite(self, index, &pair[0], &pair[1])?)))
        else {
            return false;
        };
        self.ops.splice(index..index + 2, ops);
        true
    }

    /// Takes the steps from `image`, which is the plan's region, and fills `out`.
    pub fn run(&self, mut image: Image, out: &mut [u8]) {
        self.ops.iter().for_each(|op| op.apply(&mut image));
        self.output.write(&image, out);
    }
}
