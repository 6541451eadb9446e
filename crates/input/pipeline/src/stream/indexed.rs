//! A stream in which any position can be named directly, so its whole state is one number.

use stoker_transforms::mix;
use stoker_values::Value;

use super::{Context, Next, Purpose, Saved, Stream, sample_seed};
use crate::plan::{Count, Head, Node, Plan};
use crate::sample::{Origin, Sample};

const ROUNDS: u64 = 8;

/// A plan with the lengths that it needs worked out.
enum Index {
    Source(usize),
    /// A source of this length, in a random order.
    Scattered(usize, u64),
    Zip(Vec<Index>),
    Map(Box<Index>, usize),
    Shuffle {
        input: Box<Index>,
        length: u64,
        salt: u64,
    },
    Repeat {
        input: Box<Index>,
        length: u64,
    },
}

/// Where `position` goes in a random order of `length`: a Feistel network, run again until it lands inside.
fn permute(mut position: u64, length: u64, seed: u64) -> u64 {
    // With too few bits, the network can't reach every order evenly.
    let half = (u64::BITS - (length - 1).leading_zeros()).div_ceil(2).max(3);
    let mask = (1 << half) - 1;
    loop {
        let (mut left, mut right) = (position >> half, position & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ (mix(seed.wrapping_add(round), right) & mask));
        }
        position = left << half | right;
        if position < length {
            return position;
        }
    }
}

fn length(plan: &Plan, end: usize, context: &Context) -> u64 {
    if let Count::Known(length) = plan.count(end, &context.pass.engine.sources) { length } else { u64::MAX }
}

impl Index {
    fn new(plan: &Plan, end: usize, context: &Context) -> Self {
        let head = match &plan.head {
            Head::Source { id, scatter: None, .. } => Self::Source(*id),
            Head::Source { id, .. } => Self::Scattered(*id, length(plan, 0, context)),
            _ => Self::Zip(plan.inputs().iter().map(|input| Self::new(input, input.nodes.len(), context)).collect()),
        };
        plan.nodes[..end].iter().enumerate().fold(head, |input, (index, node)| match node {
            Node::Map(stage) => Self::Map(input.into(), stage.id),
            &Node::Shuffle { salt, .. } => {
                Self::Shuffle { input: input.into(), length: length(plan, index, context), salt }
            }
            Node::Repeat(_) => Self::Repeat { input: input.into(), length: length(plan, index, context) },
            _ => input,
        })
    }

    fn at(&self, position: u64, seed: u64) -> Sample {
        match self {
            &Self::Source(source) => {
                let origin = Origin { source, file: 0, record: position };
                Sample::new(origin, sample_seed(seed, origin, position), Ok(Value::Int(position.into())))
            }
            &Self::Scattered(source, length) => {
                Self::Source(source).at(permute(position, length, Purpose::Scatter.seed(seed, source as u64)), seed)
            }
            Self::Zip(inputs) => Sample::zip(inputs.iter().map(|input| input.at(position, seed)).collect()),
            Self::Map(input, stage) => {
                let mut sample = input.at(position, seed);
                sample.pending.push(*stage);
                sample
            }
            Self::Shuffle { input, length, salt } => {
                input.at(permute(position, *length, Purpose::Shuffle.seed(seed, *salt)), seed)
            }
            Self::Repeat { input, length } => {
                input.at(position % length, Purpose::Repeat.seed(seed, position / length))
            }
        }
    }
}

pub struct Indexed {
    index: Index,
    length: u64,
    seed: u64,
    next: u64,
}

impl Indexed {
    pub fn new(plan: &Plan, end: usize, context: &Context, saved: &mut Saved) -> Self {
        Self {
            index: Index::new(plan, end, context),
            length: length(plan, end, context),
            seed: context.seed,
            next: saved.number(),
        }
    }
}

impl Stream for Indexed {
    fn next(&mut self) -> Next {
        let sample = (self.next < self.length).then(|| self.index.at(self.next, self.seed));
        self.next += u64::from(sample.is_some());
        Ok(sample)
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.next);
    }
}

#[cfg(test)]
mod tests {
    use super::permute;

    #[test]
    fn every_position_is_used_once() {
        for length in [1, 2, 3, 63, 64, 65, 1000, 4097] {
            let mut order: Vec<u64> = (0..length).map(|position| permute(position, length, length)).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..length));
        }
    }

    #[test]
    fn the_orders_of_a_short_list_are_about_equally_likely() {
        let mut counts = std::collections::HashMap::new();
        for seed in 0..24_000 {
            *counts
                .entry([0, 1, 2, 3].map(|position| permute(position, 4, stoker_transforms::mix(seed, 0))))
                .or_insert(0) += 1;
        }
        assert!(counts.len() == 24 && counts.values().all(|count| (850..1150).contains(count)), "{counts:?}");
    }
}
