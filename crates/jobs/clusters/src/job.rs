//! A job as the engines see it.

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_local::files::StateFolder;
use stoker_local::logs::{self, Writer};
use stoker_model::cluster_state::ClusterState;
use stoker_model::context::Context;
use stoker_model::lifecycle::Record;
use stoker_model::spec::JobSpec;

/// A job for a cluster, and what it inherited.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Job {
    pub home: StateFolder,
    pub record: Record,
    pub context: Arc<Context>,
}

impl Job {
    pub(crate) fn spec(&self) -> &JobSpec {
        &self.record.spec
    }

    pub(crate) fn name(&self) -> &str {
        self.record.cluster_state.as_ref().map_or("", |cluster_state| &cluster_state.name)
    }

    pub(crate) fn cluster_state(&mut self) -> &mut ClusterState {
        self.record.cluster_state.get_or_insert_default()
    }

    /// Adds to the local copy of a log. `fetch` moves the mark of how far it has read, which starts out empty.
    pub(crate) fn extend_log(
        &self,
        (attempt, task): (u32, &str),
        fetch: impl FnOnce(&mut String, &mut Writer) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let files = self.home.task(self.record.summary.id, attempt, task);
        let about =
            |error| Diagnostic::unavailable(format!("can't keep its log in {}: {error}", files.folder().display()));
        logs::extend(&files, self.spec().log_limit(), fetch).map_err(about)?
    }
}
