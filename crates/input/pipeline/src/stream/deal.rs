//! Keeps this rank's share of a stream that every rank sees. Its position is its input's, after a whole round, so it
//! is the same on every rank.

use std::collections::VecDeque;
use std::sync::Arc;

use stoker_transforms::mix;

use super::{Next, Stream};
use crate::sample::{Fault, Sample};
use crate::shares::Shares;

pub struct Deal {
    shares: Shares,
    input: Box<dyn Stream>,
    ended: bool,
    /// Not dealt yet, each with the position after it.
    waiting: VecDeque<(Sample, Vec<u64>)>,
    hand: VecDeque<Sample>,
    position: Vec<u64>,
}

impl Deal {
    pub fn new(shares: Shares, input: Box<dyn Stream>) -> Self {
        Self {
            shares,
            position: input.position(),
            input,
            ended: false,
            waiting: VecDeque::new(),
            hand: VecDeque::new(),
        }
    }

    fn deal_round(&mut self) -> Result<(), Arc<Fault>> {
        while !self.ended && (self.waiting.len() as u64) < self.shares.horizon() {
            match self.input.next()? {
                Some(sample) => self.waiting.push_back((sample, self.input.position())),
                None => self.ended = true,
            }
        }
        let Shares { rank, ranks, rotates, .. } = self.shares;
        let turn = if rotates { self.position.iter().fold(0, |hash, &number| mix(hash, number)) % ranks } else { 0 };
        let rank = (rank + turn) % ranks;
        let round = self.shares.round(self.waiting.len() as u64);
        let Some(last) = (round as usize).checked_sub(1) else { return Ok(()) };
        let (own, size) = self.shares.share(round, rank);
        let turns = (0..size).map(|turn| ((rank + turn * ranks) % round) as usize);
        self.hand.extend(turns.map(|turn| match own == size {
            true => std::mem::take(&mut self.waiting[turn].0),
            false => self.waiting[turn].0.clone(),
        }));
        // A deal of single samples leaves the batches to whatever comes later.
        self.hand.back_mut().into_iter().for_each(|sample| sample.ends_batch = self.shares.batch > 1);
        self.position = std::mem::take(&mut self.waiting[last].1);
        self.waiting.drain(..=last);
        Ok(())
    }
}

impl Stream for Deal {
    fn next(&mut self) -> Next {
        if self.hand.is_empty() {
            self.deal_round()?;
        }
        Ok(self.hand.pop_front())
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.extend(&self.position);
    }
}
