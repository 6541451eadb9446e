//! The engines that hand whole jobs to Kubernetes, Slurm or YARN, and follow them there.
//!
//! | Term | Meaning |
//! |---|---|
//! | Site | One cluster, as a submitter's keys and variables select it |
//! | Poller | The daemon's thread for a site |
//! | Survey | One request about all of a site's jobs |
//! | Launcher | The `stoker` binary on a node, which runs one task under the local engine's supervisor |
//! | Bundle | The launcher's files: the binary and the Python package |
//! | Coordinator | A thread of the chief's launcher, which starts and stops an attempt's tasks together |
//! | Store | The job's `store`: where the nodes find the bundle, and leave logs and outcomes |
//!
//! 1. [`prepare`] pins a new job to its site, and [`cluster_state`] names it there.
//! 2. The [`poller`] sends it. Every engine starts a role's tasks with the same shell script, which sets their variables
//!    and hands over to the [`launcher`].
//! 3. The poller surveys the site, and keeps the job's record and its copies of the logs up to date.
//! 4. It saves how the job ended, and only then removes it from the cluster.
//!
//! To add an engine, implement the trait `Cluster` in a folder of its own, and add it to `on_cluster!`.

pub mod bundle;
mod cluster;
mod job;
mod kubernetes;
pub mod launcher;
pub mod poller;
mod script;
mod secrets;
mod slurm;
mod yarn;

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_local::files::StateFolder;
use stoker_model::cluster_state::ClusterState;
use stoker_model::context::Context;
use stoker_model::digest;
use stoker_model::lifecycle::Record;
use stoker_model::spec::{Engine, JobSpec, Variables};

use crate::cluster::Cluster;
pub use crate::cluster::Preview;
pub use crate::job::Job;

/// Gives nothing for the local engine.
macro_rules! on_cluster {
    ($engine:expr, $kind:ident => $work:expr) => {
        match $engine {
            Engine::Local => None,
            Engine::Kubernetes => on_cluster!(@ kubernetes::Kubernetes, $kind => $work),
            Engine::Slurm => on_cluster!(@ slurm::Slurm, $kind => $work),
            Engine::Yarn => on_cluster!(@ yarn::Yarn, $kind => $work),
        }
    };
    (@ $chosen:ty, $kind:ident => $work:expr) => {{
        type $kind = $chosen;
        Some($work)
    }};
}

/// What a cluster's engine can do that some other can't.
pub fn abilities(engine: Engine) -> Option<&'static [&'static str]> {
    on_cluster!(engine, It => It::ABILITIES)
}

fn settle_and_preview(spec: &mut JobSpec, context: &Context, is_dry: bool) -> Result<Option<Preview>, Diagnostic> {
    let result = on_cluster!(spec.engine(), It => {
        script::check(spec)?;
        It::settle(spec, context, is_dry)?;
        let (home, context) = (StateFolder(Default::default()), Arc::new(context.clone()));
        let is_sweep = !spec.sweep.is_empty();
        let single = JobSpec { sweep: Default::default(), ..spec.clone() };
        let job = |(index, parameters): (usize, Variables)| {
            let id = index as u64 + u64::from(is_sweep);
            let mut record = Record::new(id, single.clone(), parameters, context.folder.clone(), String::new(), 0.0);
            record.summary.sweep = is_sweep.then_some(0);
            record.cluster_state = cluster_state_with(&record, "000000");
            let mut job = Job { home: home.clone(), record, context: Arc::clone(&context) };
            job.hide_secrets();
            job
        };
        let shown = if is_dry { usize::MAX } else { 1 };
        let jobs = Vec::from_iter(spec.combinations().into_iter().take(shown).enumerate().map(job));
        It::preview(&Vec::from_iter(&jobs))
    });
    result.transpose()
}

/// What would be sent, with 0 for the job's id and zeros at the end of its name. It asks no cluster.
pub fn preview(spec: &JobSpec, context: &Context) -> Result<Option<Preview>, Diagnostic> {
    settle_and_preview(&mut spec.clone(), context, true)
}

/// Pins a job to the cluster that its submitter's surroundings name now, and refuses it if that doesn't answer.
pub fn prepare(spec: &mut JobSpec, context: &Context) -> Result<(), Diagnostic> {
    settle_and_preview(spec, context, false)?;
    on_cluster!(spec.engine(), It => It::connect(spec, &Arc::new(context.clone()))?.probe()).unwrap_or(Ok(()))
}

/// A DNS label, with room for a role and an index after it.
fn cluster_state_with(record: &Record, suffix: &str) -> Option<ClusterState> {
    let has_arrays = on_cluster!(record.spec.engine(), It => It::HAS_ARRAYS)?;
    let (id, title) = match record.summary.sweep.filter(|_| has_arrays) {
        Some(sweep) => (sweep, record.spec.title()),
        None => (record.summary.id, record.summary.name.clone()),
    };
    let (title, tail) = (title.to_lowercase(), format!("-{id}-{suffix}"));
    let parts = title.split(|it: char| !it.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    let mut head = Vec::from_iter(parts).join("-");
    if !head.starts_with(|it: char| it.is_ascii_lowercase()) {
        head.insert_str(0, "job-");
    }
    let longest_role = record.spec.full_roles().iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    head.truncate(63_usize.saturating_sub(tail.len() + "--1023".len() + longest_role).clamp(1, 30));
    Some(ClusterState { name: head.trim_end_matches('-').to_owned() + &tail, ..ClusterState::default() })
}

/// Names a new job on its cluster. Gives nothing for a local one.
pub fn cluster_state(home: &StateFolder, record: &Record) -> Option<ClusterState> {
    let unique = || digest(format!("{} {}", home.owner(), record.summary.submitted_at).as_bytes());
    record.spec.is_on_cluster().then(|| cluster_state_with(record, &unique()[..6]))?
}

impl Job {
    /// Jobs with the same one are followed together.
    pub fn site(&self) -> String {
        let spec = &self.record.spec;
        let selectors = on_cluster!(spec.engine(), It => It::SELECTORS).unwrap_or_default();
        let selected = Vec::from_iter(selectors.iter().map(|name| self.context.variable(name)));
        format!("{:?}", (spec.engine(), &spec.cluster, &spec.namespace, selected))
    }

    /// Starts the thread that follows the jobs of this one's site.
    pub fn start_poller(&self, save: poller::Save) -> Option<std::io::Result<poller::Handle>> {
        on_cluster!(self.record.spec.engine(), It => poller::start::<It>(save))
    }
}

/// A cluster's own words, on one line of a bearable length.
fn abridged(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").chars().take(500).collect()
}

fn runtime() -> Result<tokio::runtime::Runtime, Diagnostic> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Diagnostic::unavailable)
}
