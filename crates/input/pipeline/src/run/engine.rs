//! The threads, workers and tables that a loader keeps from one pass to the next.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use stoker_diagnostic::Diagnostic;
use stoker_recipes::cache::Cache;

use super::meters::Meters;
use super::pool::Pool;
use super::watch::Watch;
use super::workers::Workers;
use crate::error::Error;
use crate::host::Host;
use crate::options::Options;
use crate::rules::{Facts, Measure};
use crate::sample::{Fault, Origin};
use crate::source::{Kind, Layout, Source};
use crate::step::{Place, Step};

/// How many files of a remote folder are fetched at once.
const DOWNLOADS: usize = 32;

/// What lasts as long as a loader.
pub struct Engine {
    pub steps: Vec<Step>,
    pub sources: Vec<Arc<Source>>,
    pub options: Options,
    pub host: Arc<dyn Host>,
    pub pool: Arc<Pool>,
    pub processes: Workers,
    pub ray: Workers,
    /// The most tasks that can be under way.
    pub parallelism: usize,
    /// How long a task should take: enough that handing it over costs little, and no longer.
    pub task_time: Duration,
    /// The training loop is not waiting for input, so the cache can fill at no cost to it.
    pub has_time: AtomicBool,
    pub meters: Meters,
    pub watch: Watch,
    /// The bytes that the cache may take in memory and on disk.
    pub room: (u64, u64),
    /// For each source, the records in each file; and the same [as version 1](crate::plan::Plan::as_version_1).
    pub counts: Vec<[OnceLock<Arc<[u64]>>; 2]>,
    /// For each source that a shuffle scatters, the layout of each file, if that can be found.
    pub layouts: Vec<OnceLock<Option<Arc<[Layout]>>>>,
    /// For each pure Python step, what stands for its code and its variables in this epoch.
    pub fingerprints: Mutex<Arc<[Option<String>]>>,
    /// The first thing that the user should be told, short of an error.
    pub notice: OnceLock<String>,
    disk: OnceLock<Option<Cache>>,
    started: SystemTime,
}

fn cache_room(options: &Options) -> (u64, u64) {
    let folder = stoker_host::cache_folder();
    match options.cache_limit {
        Some(limit) => (limit, folder.map_or(0, |_| limit)),
        None => (
            stoker_host::available_memory().unwrap_or(0) / 4 / options.local_ranks.max(1),
            folder.and_then(|folder| stoker_host::default_cache_limit(&folder).ok()).unwrap_or(0),
        ),
    }
}

impl Engine {
    pub fn new(steps: Vec<Step>, sources: Vec<Arc<Source>>, options: Options, host: Arc<dyn Host>) -> Self {
        let has_workers = steps.iter().any(|step| step.wish.map_or(step.is_python(), |wish| wish == Place::Process));
        let workers = if has_workers { options.workers } else { 0 };
        let downloads = sources.iter().any(|it| it.downloads_samples());
        let parallelism = options.threads + workers + options.ray_workers + if downloads { DOWNLOADS } else { 0 };
        Self {
            pool: Pool::new(options.threads, parallelism),
            processes: Workers::new(Place::Process, workers),
            ray: Workers::new(Place::Ray, options.ray_workers),
            parallelism,
            task_time: Duration::from_millis(if options.ray_workers > 0 {
                150
            } else if has_workers {
                60
            } else {
                10
            }),
            has_time: AtomicBool::new(false),
            meters: Meters::new(steps.len(), sources.len()),
            watch: Watch::default(),
            room: cache_room(&options),
            counts: sources.iter().map(|_| Default::default()).collect(),
            layouts: sources.iter().map(|_| OnceLock::new()).collect(),
            fingerprints: Mutex::default(),
            notice: OnceLock::new(),
            disk: OnceLock::new(),
            started: SystemTime::now(),
            steps,
            sources,
            options,
            host,
        }
    }

    /// The machine's cache, which is opened when it is first needed.
    pub fn disk(&self) -> Option<&Cache> {
        let open = || {
            Cache::open(&stoker_host::cache_folder().filter(|_| self.room.1 > 0)?, self.room.1, "", self.started).ok()
        };
        self.disk.get_or_init(open).as_ref()
    }

    /// Names a record and a step.
    pub fn locate(&self, origin: Option<Origin>, step: Option<usize>) -> Error {
        let mut error = Error { step: step.map(|id| self.steps[id].name.clone()), ..Error::default() };
        let Some(Origin { source, file, record }) = origin else { return error };
        let source = &self.sources[source];
        (error.file, error.record, error.unit) = match &source.kind {
            Kind::Folder(folder) => (Some(folder.listing().file(record as usize).name()), Some(record), "sample"),
            Kind::Records { listing, format, .. } => {
                (Some(listing.file(file).name()), (record > 0).then_some(record), format.unit())
            }
            Kind::Sequence(_) | Kind::Iterable { .. } => (Some(source.name.clone()), Some(record), "item"),
        };
        error
    }

    /// The record and step that have been under way for longest, as closely as that is known.
    pub fn stalled(&self) -> Error {
        let (origin, steps) = self.watch.oldest();
        let names: Vec<&str> = steps.iter().map(|&id| self.steps[id].name.as_str()).collect();
        Error {
            step: Some(if names.is_empty() { "read".into() } else { names.join(" or ") }),
            ..self.locate(origin, None)
        }
    }

    /// The facts that hold before anything has run.
    pub fn facts<'a>(&'a self, measures: &'a [Option<Measure>]) -> Facts<'a> {
        let (steps, sources, options) = (&self.steps[..], &self.sources[..], &self.options);
        Facts { steps, sources, options, ratios: &[], order: None, measures, room: self.room }
    }

    pub fn notice(&self, warning: Diagnostic) {
        let _ = self.notice.set(format!("{warning:#}"));
    }

    pub fn explain(&self, fault: &Fault) -> Error {
        Error { message: format!("{:#}", fault.reason), ..self.locate(fault.origin, fault.step) }
    }

    pub fn close(&self) {
        self.pool.close();
        self.processes.close();
        self.ray.close();
    }
}
