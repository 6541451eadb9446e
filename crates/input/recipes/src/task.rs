//! One entry of a schedule.

use stoker_kernels::image::{Image, Rect};

use crate::operator::Op;
use crate::prefix::{Fill, Hit};
use crate::recipe::Recipe;
use crate::shape::Shape;
use crate::sharing::{Kept, Sharing};
use crate::source::Source;

/// Where a task's values come from.
pub enum Work<'a> {
    Read(&'a Source),
    /// The cache has them. If its entry proves damaged, the node is computed after all.
    Cached(Hit<'a>, &'a Recipe),
    /// An earlier schedule computed them.
    Reuse(&'a Kept),
    /// With the indexes of earlier tasks as its inputs.
    Compute(Op, Vec<usize>),
}

/// A node as it will be computed.
pub struct Task<'a> {
    pub work: Work<'a>,
    pub shape: Shape,
    /// The node that will keep its result.
    pub keeper: Option<&'a Sharing>,
    /// The entry that will.
    pub fill: Option<Fill<'a>>,
    /// It or a later task was refused room in the cache, so a JPEG should get an index.
    pub is_crowded_out: bool,
    /// What it makes. With none, nothing needs it.
    pub region: Option<Rect>,
    /// How often its result has yet to be taken.
    pub uses: usize,
    pub result: Option<Image>,
}

impl<'a> Task<'a> {
    pub fn new(work: Work<'a>, shape: Shape) -> Self {
        Self { work, shape, keeper: None, fill: None, is_crowded_out: false, region: None, uses: 0, result: None }
    }

    /// Whether all of its result outlasts the schedule.
    pub fn is_kept(&self) -> bool {
        self.keeper.is_some() || self.fill.is_some()
    }

    /// Its operator and its one input, unless its result is to be kept, and so must not be bypassed.
    pub fn bypassable(&self) -> Option<(&Op, usize)> {
        match &self.work {
            Work::Compute(op, inputs) if !self.is_kept() && inputs.len() == 1 => Some((op, inputs[0])),
            _ => None,
        }
    }

    /// Notes one more use, of this region.
    pub fn want(&mut self, region: Rect) {
        self.region = Some(self.region.map_or(region, |wanted| wanted.union(region)));
        self.uses += 1;
    }
}

/// Another way to get the result of an operator: a chain of operators, with their shapes, from an earlier task.
pub struct Rewrite {
    pub from: usize,
    pub ops: Vec<(Op, Shape)>,
}
