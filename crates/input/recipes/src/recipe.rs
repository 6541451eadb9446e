//! A description of an image that has not been computed.

use std::sync::Arc;

use crate::op::{Op, Shape};
use crate::source::Source;

/// The most steps in a recipe, which bounds the time that simplifying it takes.
pub const MAX_OPS: usize = 64;

/// A source and the steps to take from it. Every step has been checked against the shape that it will meet.
#[derive(Clone)]
pub struct Recipe {
    source: Arc<Source>,
    ops: Vec<Op>,
    shape: Shape,
}

impl Recipe {
    /// The source as it is.
    pub fn new(source: Source) -> Self {
        Self { shape: source.shape(), source: Arc::new(source), ops: Vec::new() }
    }

    /// A longer recipe, or `None` if a step can't be taken or there would be over [`MAX_OPS`].
    pub fn then(&self, ops: impl IntoIterator<Item = Op>) -> Option<Self> {
        let mut longer = self.clone();
        for op in ops {
            longer.shape = op.output(longer.shape)?;
            longer.ops.push(op);
        }
        (longer.ops.len() <= MAX_OPS).then_some(longer)
    }

    /// Where its pixels start. Views of one image share it.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// Its steps, in order.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// The shape of its result.
    pub fn shape(&self) -> Shape {
        self.shape
    }
}
