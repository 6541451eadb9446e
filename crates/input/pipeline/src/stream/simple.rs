//! The nodes that hold no samples: map, filter, take and repeat.

use std::sync::Arc;

use super::{Context, Next, Purpose, Saved, Stream, open};
use crate::plan::Plan;
use crate::sample::{Fault, Sample, Work};

pub struct Map {
    pub stage: usize,
    pub input: Box<dyn Stream>,
}

impl Stream for Map {
    fn next(&mut self) -> Next {
        let mut next = self.input.next()?;
        next.iter_mut().for_each(|sample| sample.pending.push(self.stage));
        Ok(next)
    }

    fn save(&self, position: &mut Vec<u64>) {
        self.input.save(position);
    }
}

pub struct Filter(pub Box<dyn Stream>);

impl Stream for Filter {
    fn next(&mut self) -> Next {
        let mut gap = 0u64;
        while let Some(sample) = self.0.next()? {
            gap = gap.saturating_add(sample.gap);
            if !matches!(sample.work, Work::Dropped) || !sample.skipped.is_empty() {
                return Ok(Some(Sample { gap, ..sample }));
            }
            gap = gap.saturating_add(1);
        }
        Ok(None)
    }

    fn save(&self, position: &mut Vec<u64>) {
        self.0.save(position);
    }
}

pub struct Take {
    pub most: u64,
    pub taken: u64,
    pub input: Box<dyn Stream>,
}

impl Stream for Take {
    fn next(&mut self) -> Next {
        let next = if self.taken < self.most { self.input.next()? } else { None };
        self.taken += u64::from(next.is_some());
        Ok(next)
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.taken);
        self.input.save(position);
    }
}

pub struct Repeat {
    plan: Plan,
    end: usize,
    context: Context,
    times: u64,
    done: u64,
    /// This repetition has given a sample.
    started: bool,
    input: Box<dyn Stream>,
}

fn repetition(context: &Context, done: u64) -> Context {
    Context { seed: Purpose::Repeat.seed(context.seed, done), ..context.clone() }
}

impl Repeat {
    pub fn open(
        plan: &Plan,
        end: usize,
        times: Option<u64>,
        context: &Context,
        saved: &mut Saved,
    ) -> Result<Self, Arc<Fault>> {
        let (done, started) = (saved.number(), saved.number() != 0);
        let input = open(plan, end, &repetition(context, done), saved)?;
        Ok(Self {
            plan: plan.clone(),
            end,
            context: context.clone(),
            times: times.unwrap_or(u64::MAX),
            done,
            started,
            input,
        })
    }
}

impl Stream for Repeat {
    fn next(&mut self) -> Next {
        // A random filter may empty one repetition. Many in a row mean that nothing will ever come.
        const MOST_EMPTY: u32 = 100;
        let mut empty = 0;
        while self.done < self.times {
            if let Some(sample) = self.input.next()? {
                self.started = true;
                return Ok(Some(sample));
            }
            empty += u32::from(!std::mem::take(&mut self.started));
            if empty == MOST_EMPTY && self.times == u64::MAX {
                return Err(Fault::fatal(None, "repeat() has no samples to repeat on this rank"));
            }
            self.done += 1;
            if self.done < self.times {
                self.input = open(&self.plan, self.end, &repetition(&self.context, self.done), &mut Saved::default())?;
            }
        }
        Ok(None)
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.extend([self.done, self.started.into()]);
        self.input.save(position);
    }
}
