//! Why a job has the cores that it has.

use super::{Allocation, Policy};

/// [`Self::text`] explains each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reason {
    Most,
    Minimum,
    Gains,
    OthersGain,
    Idle,
    Trial,
    Crowded,
    NoAnswer,
    Turn,
    Paused(Policy),
    PausedUnanswered,
    Allocated(Allocation),
    Unreserved,
    Fixed,
    ByHand,
}

impl Reason {
    /// For a person.
    pub fn text(self) -> &'static str {
        match self {
            Self::Most => "there is room for all that it can have",
            Self::Minimum => "other jobs need the rest",
            Self::Gains => "it gains most from the spare cores",
            Self::OthersGain => "other jobs gain more from the spare cores",
            Self::Idle => "it has not kept more cores busy",
            Self::Trial => "its speed is being measured on fewer cores",
            Self::Crowded => "the minimums exceed the cores, so terminals get one each",
            Self::NoAnswer => "it has not answered, so it keeps its cores",
            Self::Turn => "it has been paused for long enough",
            Self::Paused(Policy::Learn) => "paused for jobs that have run less, are more urgent or can't be paused",
            Self::Paused(Policy::RoundRobin) => "paused until its next turn",
            Self::Paused(_) => "paused for jobs that come first or can't be paused",
            Self::PausedUnanswered => "paused, since it has not answered and can't be narrowed",
            Self::Allocated(Allocation::Proportional) => "its share, in proportion to the maximums",
            Self::Allocated(_) => "what the jobs before it have left",
            Self::Unreserved => "it names no cpus, so it is left alone",
            Self::Fixed => "it has reserved them",
            Self::ByHand => "resized by hand",
        }
    }
}
