//! Draws each sample from one of several inputs, by weight.

use std::sync::Arc;

use stoker_transforms::{Random, mix};

use super::{Context, Next, Purpose, Saved, Stream, open_all};
use crate::plan::Plan;
use crate::sample::Fault;

/// Ends when all of its inputs have.
pub struct Mix {
    seed: u64,
    draws: u64,
    /// 0 for an input that has ended.
    weights: Vec<f64>,
    inputs: Vec<Box<dyn Stream>>,
}

impl Mix {
    pub fn open(
        inputs: &[Plan],
        weights: &[f64],
        salt: u64,
        context: &Context,
        saved: &mut Saved,
    ) -> Result<Self, Arc<Fault>> {
        let (seed, draws) = (Purpose::Mix.seed(context.seed, salt), saved.number());
        let weights = weights.iter().map(|&weight| if saved.number() == 0 { weight } else { 0.0 }).collect();
        Ok(Self { seed, draws, weights, inputs: open_all(inputs, context, saved)? })
    }
}

impl Stream for Mix {
    fn next(&mut self) -> Next {
        while let Some(last) = self.weights.iter().rposition(|&weight| weight > 0.0) {
            let mut point = Random::new(mix(self.seed, self.draws)).unit() * self.weights.iter().sum::<f64>();
            self.draws += 1;
            let passes = |weight: &f64| {
                point -= weight;
                point < 0.0
            };
            let chosen = self.weights.iter().position(passes).unwrap_or(last);
            match self.inputs[chosen].next()? {
                Some(sample) => return Ok(Some(sample)),
                None => self.weights[chosen] = 0.0,
            }
        }
        Ok(None)
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.draws);
        position.extend(self.weights.iter().map(|&weight| u64::from(weight == 0.0)));
        self.inputs.iter().for_each(|input| input.save(position));
    }
}
