//! Gives the items that a flat map made of each sample.

use std::collections::VecDeque;

use stoker_transforms::mix;
use stoker_values::Value;

use super::{Next, Stream};
use crate::sample::{Sample, Work};

pub struct Flatten {
    input: Box<dyn Stream>,
    /// The position before the sample whose items these are, and how many of them have been given.
    before: Vec<u64>,
    given: u64,
    items: VecDeque<Sample>,
}

impl Flatten {
    pub fn new(given: u64, input: Box<dyn Stream>) -> Self {
        Self { before: input.position(), input, given, items: VecDeque::new() }
    }

    fn finish_sample(&mut self) {
        (self.before, self.given) = (self.input.position(), 0);
    }
}

impl Stream for Flatten {
    fn next(&mut self) -> Next {
        while self.items.is_empty() {
            let Some(mut parent) = self.input.next()? else { return Ok(None) };
            let skipped = std::mem::take(&mut parent.skipped);
            let mut items: Vec<Sample> = match parent.work {
                Work::Ready(Value::List(items)) => items
                    .into_iter()
                    .zip(0..)
                    .map(|(item, index)| Sample::new(parent.origin, mix(parent.seed, index), Ok(item)))
                    .collect(),
                _ => vec![parent],
            };
            items.first_mut().into_iter().for_each(|first| first.skipped.clone_from(&skipped));
            self.items = items.into_iter().skip(self.given as usize).collect();
            if self.items.is_empty() {
                self.finish_sample();
            }
        }
        let item = self.items.pop_front();
        self.given += 1;
        if self.items.is_empty() {
            self.finish_sample();
        }
        Ok(item)
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.given);
        position.extend(&self.before);
    }
}
