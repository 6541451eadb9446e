//! A function of one sample.

use std::sync::Arc;

use serde::Deserialize;
use stoker_transforms::{Fields, Operator};

/// Where a step runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// On native threads. A Python step there holds the interpreter's lock, and can't be seeded.
    Threads,
    /// On the thread that takes the batches, while it waits for one.
    Caller,
    /// In worker processes.
    Process,
    /// On a Ray cluster.
    Ray,
}

/// What a step does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads or parses a record of this source.
    Read(usize),
    /// Gets an item of a Python sequence.
    Fetch,
    /// Changes a sample.
    #[default]
    Map,
    /// Keeps or drops a sample.
    Filter,
}

/// A step as the user wrote it. Its index in the list of steps is its id.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Step {
    pub name: String,
    pub role: Role,
    pub fields: Fields,
    /// For a native step other than reading.
    #[serde(skip)]
    pub operator: Option<Arc<Operator>>,
    /// Sets its random numbers apart from those of the other steps.
    pub salt: u64,
    /// The user's word that a Python step's result depends on its input alone.
    pub pure: bool,
    /// It reads something that the script may change, so its result is not cached.
    pub volatile: bool,
    /// Its work is only described, and is done when the result is needed.
    pub deferred: bool,
    pub movable: bool,
    /// The steps that must come before it.
    pub depends_on: Vec<usize>,
    /// Stands for what it does, across runs. A Python step has one only if it has a version, and each pass adds to it
    /// what the step then holds.
    pub fingerprint: Option<String>,
    /// The user's word for the rate of the sound that a Python step gives.
    pub sample_rate: Option<u32>,
    /// Where the user wants it.
    pub wish: Option<Place>,
    /// It can be sent to Ray.
    pub portable: bool,
}

impl Step {
    /// Whether it needs the interpreter.
    pub fn is_python(&self) -> bool {
        self.operator.is_none() && !matches!(self.role, Role::Read(_))
    }

    /// Whether one input always gives one result.
    pub fn is_pure(&self) -> bool {
        self.operator.as_ref().map_or(self.pure || !self.is_python(), |operator| !operator.traits.random)
    }
}
