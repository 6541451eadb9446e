//! What an engine has to do for one kind of cluster.

use std::collections::HashMap;
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_model::context::Context;
use stoker_model::observation::Observation;
use stoker_model::spec::{JobSpec, Variables};
use stoker_model::values::Cpus;

use crate::job::Job;

/// What would be sent to a cluster.
pub struct Preview {
    /// The request, or the batch script.
    pub text: String,
    /// The place and the text of each file that goes with it.
    pub files: Vec<(String, String)>,
}

/// One kind of cluster. An error that is `Unavailable` may pass, and any other is the cluster's refusal.
pub(crate) trait Cluster: Sized + 'static {
    /// The keys of a job, and the few other things, that it takes and some other engine doesn't.
    const ABILITIES: &[&str];
    /// The submitter's variables that decide which cluster a job's keys lead to.
    const SELECTORS: &[&str];
    /// The fewest and the most seconds between surveys.
    const PERIOD: (f64, f64);
    /// Seconds between copies of a running task's log, where the cluster keeps only its latest part.
    const LOG_PERIOD: Option<f64> = None;
    /// Whether a sweep is one thing there.
    const HAS_ARRAYS: bool = false;
    /// What a survey says of one job.
    type Row: Clone + PartialEq;

    /// Fills in the keys that come from the surroundings, so that they stay as they were. Refuses what can't work.
    fn settle(spec: &mut JobSpec, context: &Context, is_dry: bool) -> Result<(), Diagnostic>;
    fn preview(jobs: &[&Job]) -> Result<Preview, Diagnostic>;

    fn connect(spec: &JobSpec, context: &Arc<Context>) -> Result<Self, Diagnostic>;
    /// Fails unless the cluster answers this user.
    fn probe(&self) -> Result<(), Diagnostic>;
    /// Submits the jobs of one name, unless the cluster has them. Gives the links that are known already.
    fn send(&self, jobs: &[&Job]) -> Result<Variables, Diagnostic>;
    /// Asks about all the jobs at once. The keys are those of [`Self::key`].
    fn survey(&self, jobs: &[&Job]) -> Result<HashMap<String, Self::Row>, Diagnostic>;
    fn key(job: &Job) -> String {
        job.name().into()
    }

    /// Is called when a job's row has changed, or someone asks about the job.
    fn examine(&self, job: &Job, row: Option<&Self::Row>) -> Result<Observation, Diagnostic>;
    /// Brings the local copy of a log up to date.
    fn copy_log(&self, job: &Job, row: Option<&Self::Row>, attempt: u32, task: &str) -> Result<(), Diagnostic>;
    /// Has the tasks sent their signal, and keeps the job from being retried.
    fn stop(&self, job: &Job, row: Option<&Self::Row>) -> Result<(), Diagnostic>;
    /// Ends and deletes whatever is left of the job.
    fn remove(&self, job: &Job, row: Option<&Self::Row>) -> Result<(), Diagnostic>;
    /// Is called only where "resize" is among the abilities.
    fn resize(&self, _job: &Job, _row: Option<&Self::Row>, _cpus: Option<Cpus>) -> Result<(), Diagnostic> {
        Err(Diagnostic::new("this engine can't resize a job"))
    }
}
