//! Computes samples: the threads, the workers, the cache and collation.

pub mod cache;
mod collate;
mod evaluate;
pub mod job;
pub mod memory;
pub mod meters;
mod pad;
mod pool;
mod rates;
mod remote;
pub mod serve;
mod steps;
pub mod tuning;
pub mod watch;
mod workers;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, Sender, bounded};
use stoker_recipes::cache::Cache;

use crate::error::Error;
use crate::host::Host;
use crate::options::Options;
use crate::sample::{Fault, Origin};
use crate::source::{Kind, Source};
use crate::step::{Place, Step};
use crate::stream::layout::Layout;
use meters::Meters;
use pool::Pool;
use tuning::Tuning;
use watch::Watch;
use workers::Workers;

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
    task_time: Duration,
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

    pub fn notice(&self, message: String) {
        let _ = self.notice.set(message);
    }

    pub fn explain(&self, fault: &Fault) -> Error {
        Error { message: fault.message.clone(), ..self.locate(fault.origin, fault.step) }
    }

    pub fn close(&self) {
        self.pool.close();
        self.processes.close();
        self.ray.close();
    }
}

/// Work for the thread that takes the batches.
pub type Errand = Box<dyn FnOnce() + Send>;

/// One pass over a plan.
pub struct Pass {
    pub engine: Arc<Engine>,
    pub tuning: Arc<Tuning>,
    pub abandoned: Arc<AtomicBool>,
    pub errands: Sender<Errand>,
    /// The engine's, when it began.
    pub fingerprints: Arc<[Option<String>]>,
}

impl Pass {
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    pub fn is_as_version_1(&self) -> bool {
        self.tuning.shape.as_version_1
    }

    /// Has `work` done the next time that a batch is asked for. No result comes if the pass is abandoned first.
    pub fn on_caller<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let (sender, receiver) = bounded(1);
        let _ = self.errands.send(Box::new(move || drop(sender.send(work()))));
        receiver
    }
}
