//! A sample on its way through a plan. Until something needs its value, it only collects the stages still to run.

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_values::Value;

use crate::memory::footprint;

/// The [gap](Sample::gap) of a sample at which bad records were left out, and their places with them.
pub const LOST_PLACE: u64 = u64::MAX;

/// The record that a sample came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Origin {
    pub source: usize,
    /// In its source's listing.
    pub file: usize,
    /// In its file, sequence or iterable.
    pub record: u64,
}

/// A diagnostic with the record and step that it is about, before those are named.
#[derive(Debug, Clone)]
pub struct Fault {
    pub origin: Option<Origin>,
    pub step: Option<usize>,
    pub reason: Diagnostic,
    /// It is no bad record, and can't be skipped.
    pub fatal: bool,
}

impl Fault {
    pub fn fatal(origin: Option<Origin>, reason: impl Into<Diagnostic>) -> Arc<Self> {
        Arc::new(Self { origin, step: None, reason: reason.into(), fatal: true })
    }

    /// For a pass that nobody is listening to any more.
    pub fn abandoned() -> Arc<Self> {
        Self::fatal(None, "the loader was closed")
    }
}

#[derive(Debug, Clone, Default)]
pub enum Work {
    Ready(Value),
    Zip(Vec<Sample>),
    #[default]
    Dropped,
    /// It keeps its place, so that a bad record changes no other sample's rank or batch.
    Failed(Arc<Fault>),
}

#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub origin: Origin,
    pub seed: u64,
    pub work: Work,
    /// The ids of the stages still to run, in order.
    pub pending: Vec<usize>,
    /// The batch that it joins ends with it.
    pub ends_batch: bool,
    /// How many records it stands for.
    pub records: u64,
    /// The bad records that were left out of it.
    pub skipped: Vec<Arc<Fault>>,
    /// How many rows were left out just before it, as blank or by a filter. A batch has a hash of its samples' gaps.
    pub gap: u64,
    /// In an epoch [as version 1](crate::plan::Plan::as_version_1), how much larger its size is than that had it.
    pub growth: isize,
}

impl Sample {
    pub fn new(origin: Origin, seed: u64, value: Result<Value, Diagnostic>) -> Self {
        let mut sample = Self { origin, seed, records: 1, ..Self::default() };
        match value {
            Ok(value) => sample.work = Work::Ready(value),
            Err(reason) => sample.fail(reason),
        }
        sample
    }

    /// A tuple of `parts`.
    pub fn zip(parts: Vec<Self>) -> Self {
        let seed = parts.iter().fold(0, |seed, part| stoker_transforms::mix(seed, part.seed));
        let (origin, records, growth) = (parts[0].origin, parts[0].records, parts.iter().map(|part| part.growth).sum());
        Self { origin, seed, records, growth, work: Work::Zip(parts), ..Self::default() }
    }

    pub fn fail(&mut self, reason: Diagnostic) {
        self.work = Work::Failed(Arc::new(Fault { origin: Some(self.origin), step: None, reason, fatal: false }));
    }

    /// Roughly the memory that it takes, or would once its arrays were computed.
    pub fn footprint(&self) -> usize {
        size_of::<Self>()
            + match &self.work {
                Work::Ready(value) => footprint(value),
                Work::Zip(parts) => parts.iter().map(Self::footprint).sum(),
                Work::Dropped | Work::Failed(_) => 0,
            }
    }

    /// Its size for a shuffle's window. Seeded streams depend on this figure.
    pub fn size(&self) -> usize {
        match &self.work {
            Work::Ready(value) => value.size(),
            Work::Zip(parts) => parts.iter().map(Self::size).sum(),
            Work::Dropped | Work::Failed(_) => 0,
        }
    }
}
