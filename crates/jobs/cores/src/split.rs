//! Moves a job's cores between computing and preparing input, towards whichever the other waits for.
//!
//! Every move is a trial: it is taken back unless progress bears it out, and the next one then comes later.

use crate::curve::Stretch;

/// Shares of the time spent waiting for input.
const STARVED: f64 = 0.1;
const FED: f64 = 0.02;
/// By how much a rate has to differ, to count.
const MARGIN: f64 = 1.03;
/// In stretches, of a second or more.
const SHORTEST_REST: u32 = 8;
const LONGEST_REST: u32 = 512;

/// One job's.
#[derive(Debug, Default)]
pub struct Split {
    cores: u32,
    input: u32,
    stretch: Stretch,
    /// The cores for input, and the rate, before the move that is being tried.
    trial: Option<(u32, f64)>,
    rest: u32,
    last_rest: u32,
}

impl Split {
    /// How many of `cores` are for computing.
    pub fn compute(&mut self, cores: u32) -> u32 {
        if cores != self.cores {
            *self = Self { cores, input: self.input * cores / self.cores.max(1), ..Self::default() };
        }
        cores - self.input
    }

    /// Takes some whole steps, and how long they waited for input that is prepared alongside.
    pub fn observe(&mut self, steps: u64, seconds: f64, waited: f64) {
        let Some((rate, waiting)) = self.stretch.add(steps, seconds, waited) else { return };
        let (before, compute) = (self.input, self.cores - self.input);
        if let Some((input, earlier)) = self.trial.take() {
            if rate < if self.input > input { earlier * MARGIN } else { earlier / MARGIN } {
                self.last_rest = (2 * self.last_rest).clamp(SHORTEST_REST, LONGEST_REST);
                (self.input, self.rest) = (input, self.last_rest);
            }
        } else if self.rest > 0 {
            self.rest -= 1;
        } else {
            if waiting > STARVED && compute > 1 {
                self.input += ((f64::from(compute) * waiting / 2.0) as u32).clamp(1, compute - 1);
            } else if waiting < FED {
                self.input -= self.input.div_ceil(4);
            }
            self.trial = (self.input != before).then_some((before, rate));
        }
        if self.input != before {
            self.stretch = Stretch::default();
        }
    }
}
