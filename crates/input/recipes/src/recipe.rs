//! A description of an image that has not been computed.

use std::sync::Arc;

use crate::operator::Op;
use crate::shape::Shape;
use crate::sharing::Sharing;
use crate::source::Source;

/// The most operators on any path through a recipe, which bounds the stack that walking it takes.
pub const MAX_DEPTH: usize = 64;
/// The most that [`Recipe::finish`] adds to those.
pub const MAX_FINISHING: usize = 128;

/// How a node's values are made.
pub enum Definition {
    /// They are read.
    Source(Box<Source>),
    /// An operator makes them of its inputs, whose shapes it has accepted.
    Operator(Op, Vec<Recipe>),
}

pub(crate) struct Node {
    definition: Definition,
    shape: Shape,
    depth: usize,
    held_bytes: usize,
    pub sharing: Sharing,
}

impl Node {
    fn inputs(&self) -> &[Recipe] {
        match &self.definition {
            Definition::Source(_) => &[],
            Definition::Operator(_, inputs) => inputs,
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.sharing.stop_waiting() {
            self.inputs().iter().for_each(|input| input.0.sharing.remove_consumer());
        }
    }
}

/// A node, and through its inputs the graph that makes it. A clone is the same node.
#[derive(Clone)]
pub struct Recipe(pub(crate) Arc<Node>);

impl Recipe {
    /// The source as it is.
    pub fn new(source: Source) -> Self {
        let (shape, held_bytes) = (source.shape(), source.held_bytes());
        let definition = Definition::Source(Box::new(source));
        Self(Arc::new(Node { definition, shape, depth: 0, held_bytes, sharing: Sharing::default() }))
    }

    /// `op` of this. `None` if it refuses, or if this [is full](Self::is_full).
    pub fn then(&self, op: impl Into<Op>) -> Option<Self> {
        Self::combine(op.into(), vec![self.clone()])
    }

    /// Like [`then`](Self::then), with any number of inputs.
    pub fn combine(op: Op, inputs: Vec<Self>) -> Option<Self> {
        if inputs.iter().any(Self::is_full) { None } else { Self::add(op, inputs) }
    }

    /// Adds the steps that give a result its final form, for which even a full recipe has room.
    pub fn finish(&self, ops: impl IntoIterator<Item = Op>) -> Option<Self> {
        let add = |recipe, op| Self::add(op, vec![recipe]).filter(|it| it.0.depth <= MAX_DEPTH + MAX_FINISHING);
        ops.into_iter().try_fold(self.clone(), add)
    }

    fn add(op: Op, inputs: Vec<Self>) -> Option<Self> {
        let shape = match &inputs[..] {
            [input] => op.output(&[input.shape()]),
            _ => op.output(&inputs.iter().map(Self::shape).collect::<Vec<_>>()),
        };
        let shape = shape.filter(|shape| shape.is_valid())?;
        let depth = 1 + inputs.iter().map(|input| input.0.depth).max()?;
        let held_bytes = inputs.iter().map(Self::held_bytes).fold(0, usize::saturating_add);
        inputs.iter().for_each(|input| input.0.sharing.add_consumer());
        let definition = Definition::Operator(op, inputs);
        Some(Self(Arc::new(Node { definition, shape, depth, held_bytes, sharing: Sharing::default() })))
    }

    /// Whether it has [`MAX_DEPTH`] operators in a row.
    pub fn is_full(&self) -> bool {
        self.0.depth >= MAX_DEPTH
    }

    /// How its values are made.
    pub fn definition(&self) -> &Definition {
        &self.0.definition
    }

    /// The shape of its result.
    pub fn shape(&self) -> Shape {
        self.0.shape
    }

    /// The memory that its sources hold. One that it reaches by two paths counts twice.
    pub fn held_bytes(&self) -> usize {
        self.0.held_bytes
    }

    /// The source that its first inputs lead to. Views of one image share it.
    pub fn main_source(&self) -> &Source {
        match self.definition() {
            Definition::Source(source) => source,
            Definition::Operator(_, inputs) => inputs[0].main_source(),
        }
    }

    /// Tells every node under it that this consumer is about to be served.
    pub(crate) fn stop_waiting(&self) {
        if self.0.sharing.stop_waiting() {
            for input in self.0.inputs() {
                input.0.sharing.remove_consumer();
                input.stop_waiting();
            }
        }
    }
}
