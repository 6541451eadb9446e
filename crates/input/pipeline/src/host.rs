//! What a pipeline needs of the language that its user writes in.

use std::io::{Read, Write};
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_transforms::Fallback;
use stoker_values::Value;

use crate::step::Place;

/// Why a sample goes no further.
#[derive(Debug, Clone)]
pub enum Stop {
    /// A filter refused it.
    Dropped,
    /// This record is bad.
    Failed {
        /// Where, if it was in a step.
        step: Option<usize>,
        /// Why.
        reason: Diagnostic,
    },
    /// Something other than the record is wrong, so it may not be skipped.
    Fatal {
        /// Where, if it was in a step.
        step: Option<usize>,
        /// Why.
        reason: Diagnostic,
    },
}

impl Stop {
    /// See [`Stop::Failed`].
    pub fn failed(step: Option<usize>, reason: impl Into<Diagnostic>) -> Self {
        Self::Failed { step, reason: reason.into() }
    }

    /// See [`Stop::Fatal`].
    pub fn fatal(step: Option<usize>, reason: impl Into<Diagnostic>) -> Self {
        Self::Fatal { step, reason: reason.into() }
    }
}

/// A sample while steps are run on it.
pub struct Slot {
    /// The sample's own, for this epoch.
    pub seed: u64,
    /// Its value so far.
    pub value: Result<Value, Stop>,
}

/// Runs Python.
pub trait Host: Send + Sync {
    /// Runs Python `steps` on this thread, on each of `slots` that still has a value. `salts` has a number for each
    /// step, to [`mix`](stoker_transforms::mix) into a slot's seed. Gives the nanoseconds that each step took.
    fn call(&self, steps: &[usize], salts: &[u64], slots: &mut [Slot]) -> Vec<u64>;
    /// Starts a pass over an iterable source.
    fn iterate(&self, source: usize, seed: u64) -> Box<dyn Items>;
    /// Starts a worker in a process or on Ray.
    fn start_worker(&self, place: Place) -> Result<Box<dyn Link>, Diagnostic>;
    /// Decodes unusual images.
    fn fallback(&self) -> &Arc<dyn Fallback>;
}

/// A pass over an iterable. It is read only on the thread that takes the loader's batches.
pub trait Items: Send {
    /// The next few items, each with its value or its reason to be bad; none at the end.
    fn next_few(&mut self) -> Result<Vec<Result<Value, Diagnostic>>, Diagnostic>;
}

/// A connection to a [`Server`](crate::Server). A request ends with a flush. Dropping it ends the worker.
pub trait Link: Read + Write + Send {
    /// What can be learned of the worker while it is busy, or dead.
    fn progress(&self) -> Option<Arc<dyn Progress>>;
}

/// See [`Link::progress`].
pub trait Progress: Send + Sync {
    /// The step that it is in, and which sample of its request it has.
    fn position(&self) -> Option<(usize, usize)>;
    /// How it ended, such as "was killed by SIGSEGV".
    fn fate(&self) -> Option<String>;
}
