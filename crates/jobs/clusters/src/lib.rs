//! Engines that hand whole jobs to a cluster, and follow them there.

pub mod follower;
pub mod kit;
mod kubernetes;
pub mod launcher;
mod script;
mod secrets;
mod slurm;
mod yarn;

use std::collections::HashMap;
use std::sync::Arc;

use stoker_model::Problem;
use stoker_model::context::Context;
use stoker_model::lifecycle::Record;
use stoker_model::posting::{Posting, Sighting};
use stoker_model::spec::{Engine, JobSpec, Variables};
use stoker_model::store::digest;
use stoker_model::values::Cpus;

use crate::local::files::Home;
use crate::local::logs::{self, Writer};

/// A job for a cluster, and what it inherited.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Job {
    pub home: Home,
    pub record: Record,
    pub context: Arc<Context>,
}

/// What would be sent to a cluster.
pub struct Preview {
    /// The request, or the batch script.
    pub text: String,
    /// The place and the text of each file that goes with it.
    pub files: Vec<(String, String)>,
}

/// One kind of cluster. A problem that is `Unavailable` may pass, and any other is the cluster's refusal.
trait Cluster: Sized + 'static {
    /// See [`crate::abilities`].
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
    fn settle(spec: &mut JobSpec, context: &Context, is_dry: bool) -> Result<(), Problem>;
    fn preview(jobs: &[&Job]) -> Result<Preview, Problem>;

    fn connect(spec: &JobSpec, context: &Arc<Context>) -> Result<Self, Problem>;
    /// Fails unless the cluster answers this user.
    fn probe(&self) -> Result<(), Problem>;
    /// Submits the jobs of one name, unless the cluster has them. Gives the links that are known already.
    fn send(&self, jobs: &[&Job]) -> Result<Variables, Problem>;
    /// Asks about all the jobs at once. The keys are those of [`Self::key`].
    fn survey(&self, jobs: &[&Job]) -> Result<HashMap<String, Self::Row>, Problem>;
    fn key(job: &Job) -> String {
        job.name().into()
    }

    /// Is called when a job's row has changed, or someone asks about the job.
    fn examine(&self, job: &Job, row: Option<&Self::Row>) -> Result<Sighting, Problem>;
    /// Brings the local copy of a log up to date.
    fn copy_log(&self, job: &Job, row: Option<&Self::Row>, attempt: u32, task: &str) -> Result<(), Problem>;
    /// Has the tasks sent their signal, and keeps the job from being retried.
    fn stop(&self, job: &Job, row: Option<&Self::Row>) -> Result<(), Problem>;
    /// Ends and deletes whatever is left of the job.
    fn remove(&self, job: &Job, row: Option<&Self::Row>) -> Result<(), Problem>;
    /// Is called only where "resize" is among the abilities.
    fn resize(&self, _job: &Job, _row: Option<&Self::Row>, _cpus: Option<Cpus>) -> Result<(), Problem> {
        Err(Problem::new("this engine can't resize a job"))
    }
}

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

pub(crate) fn abilities(engine: Engine) -> Option<&'static [&'static str]> {
    on_cluster!(engine, It => It::ABILITIES)
}

fn settle_and_preview(spec: &mut JobSpec, context: &Context, is_dry: bool) -> Result<Option<Preview>, Problem> {
    let result = on_cluster!(spec.engine(), It => {
        script::check(spec)?;
        It::settle(spec, context, is_dry)?;
        let (home, context) = (Home(Default::default()), Arc::new(context.clone()));
        let is_sweep = !spec.sweep.is_empty();
        let single = JobSpec { sweep: Default::default(), ..spec.clone() };
        let job = |(place, parameters): (usize, Variables)| {
            let id = place as u64 + u64::from(is_sweep);
            let mut record = Record::new(id, single.clone(), parameters, context.folder.clone(), String::new(), 0.0);
            record.summary.sweep = is_sweep.then_some(0);
            record.posting = posting_with(&record, "000000");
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
pub fn preview(spec: &JobSpec, context: &Context) -> Result<Option<Preview>, Problem> {
    settle_and_preview(&mut spec.clone(), context, true)
}

/// Pins a job to the cluster that its submitter's surroundings name now, and refuses it if that doesn't answer.
pub fn prepare(spec: &mut JobSpec, context: &Context) -> Result<(), Problem> {
    settle_and_preview(spec, context, false)?;
    on_cluster!(spec.engine(), It => It::connect(spec, &Arc::new(context.clone()))?.probe()).unwrap_or(Ok(()))
}

/// A DNS label, with room for a role and an index after it.
fn posting_with(record: &Record, suffix: &str) -> Option<Posting> {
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
    Some(Posting { name: head.trim_end_matches('-').to_owned() + &tail, ..Posting::default() })
}

/// Names a new job on its cluster. Gives nothing for a local one.
pub fn posting(home: &Home, record: &Record) -> Option<Posting> {
    let unique = || digest(format!("{} {}", home.owner(), record.summary.submitted_at).as_bytes());
    record.spec.is_on_cluster().then(|| posting_with(record, &unique()[..6]))?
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
    pub fn start_follower(&self, save: follower::Save) -> Option<std::io::Result<follower::Handle>> {
        on_cluster!(self.record.spec.engine(), It => follower::start::<It>(save))
    }

    fn spec(&self) -> &JobSpec {
        &self.record.spec
    }

    fn name(&self) -> &str {
        self.record.posting.as_ref().map_or("", |posting| &posting.name)
    }

    fn posting(&mut self) -> &mut Posting {
        self.record.posting.get_or_insert_default()
    }

    /// Adds to the local copy of a log. `fetch` moves the mark of how far it has read, which starts out empty.
    fn extend_log(
        &self,
        (attempt, task): (u32, &str),
        fetch: impl FnOnce(&mut String, &mut Writer) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let files = self.home.task(self.record.summary.id, attempt, task);
        let about =
            |error| Problem::unavailable(format!("can't keep its log in {}: {error}", files.folder().display()));
        logs::extend(&files, self.spec().log_limit(), fetch).map_err(about)?
    }
}

/// A cluster's own words, on one line of a bearable length.
fn brief(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").chars().take(500).collect()
}

fn runtime() -> Result<tokio::runtime::Runtime, Problem> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Problem::unavailable)
}
