//! What a loader has done, and what held it back.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::{Value as Json, json};

use crate::error::Error;
use crate::run::Engine;
use crate::run::meters::Meter;
use crate::run::tuning::Tuning;
use crate::step::Place;

const MOST_LISTED_ERRORS: usize = 1000;
/// A training loop that waits for less of its time than this is its own bottleneck.
const NOTICEABLE_WAIT: f64 = 0.05;

/// What the training loop has been given.
#[derive(Default)]
pub struct Stats {
    pub batches: u64,
    pub samples: u64,
    /// In seconds.
    pub waited: f64,
    /// The seconds within passes, and the start of the one that is under way.
    elapsed: f64,
    since: Option<Instant>,
    pub skipped: u64,
    pub errors: Vec<Error>,
}

/// Everything that takes time, with how many can do it at once.
fn work<'a>(engine: &'a Engine, tuning: Option<&Tuning>) -> Vec<(String, &'a Meter, usize)> {
    let (meters, threads) = (&engine.meters, engine.options.threads);
    let plan = tuning.map(|tuning| tuning.current().0);
    let placed = plan.iter().flat_map(|plan| plan.stages()).flat_map(|stage| stage.steps.iter().zip(&stage.places));
    let steps = placed.map(|(&id, place)| {
        let at_once = match place {
            Place::Process => engine.processes.most,
            Place::Ray => engine.ray.most,
            _ if engine.steps[id].is_python() => 1,
            _ => threads,
        };
        (engine.steps[id].name.clone(), &meters.steps[id], at_once)
    });
    let sources = engine
        .sources
        .iter()
        .zip(&meters.sources)
        .map(|(source, meter)| (format!("reading {}", source.name), meter, 1));
    let deferred: Vec<&str> = engine.steps.iter().filter(|step| step.deferred).map(|step| step.name.as_str()).collect();
    let others = [
        (
            if deferred.is_empty() {
                "copying into batches".into()
            } else {
                format!("computing {}", deferred.join(" + "))
            },
            &meters.deferred,
        ),
        ("batching".into(), &meters.batching),
        ("moving samples to workers".into(), &meters.moving),
        ("the cache".into(), &meters.caching),
    ];
    let others = others.map(|(name, meter)| (name, meter, threads));
    sources.chain(steps).chain(others).filter(|(_, meter, _)| meter.seconds() > 0.0).collect()
}

impl Stats {
    pub fn resume(&mut self, now: Instant) {
        self.since.get_or_insert(now);
    }

    pub fn pause(&mut self) {
        self.elapsed += self.since.take().map_or(0.0, |since| since.elapsed().as_secs_f64());
    }

    pub fn skip(&mut self, error: impl FnOnce() -> Error) {
        self.skipped += 1;
        if self.errors.len() < MOST_LISTED_ERRORS {
            self.errors.push(error());
        }
    }

    pub fn report(&self, engine: &Engine, tuning: Option<&Tuning>) -> Json {
        let elapsed = self.elapsed + self.since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        let (waiting, work) =
            (if elapsed > 0.0 { (self.waited / elapsed).min(1.0) } else { 0.0 }, work(engine, tuning));
        let pace = |(_, meter, at_once): &&(String, &Meter, usize)| meter.seconds() / *at_once.max(&1) as f64;
        let slowest =
            work.iter().max_by(|one, other| pace(one).total_cmp(&pace(other))).map(|(name, ..)| name.as_str());
        let ((processes, lost), (ray, lost_on_ray)) = (engine.processes.census(), engine.ray.census());
        let cache = tuning.map(|tuning| &tuning.cache);
        json!({
            "batches": self.batches,
            "samples": self.samples,
            "waiting": waiting,
            "bottleneck": slowest.map(|name| if waiting < NOTICEABLE_WAIT { "the training loop" } else { name }),
            "steps": work.iter().map(|(name, meter, _)| json!({"name": name, "seconds": meter.seconds()})).collect::<Vec<_>>(),
            "skipped": self.skipped,
            "errors": self.errors,
            "cache_hits": cache.map_or(0, |cache| cache.hits.load(Relaxed)),
            "cache_bytes": cache.map_or(0, |cache| cache.bytes()),
            "threads": engine.pool.load().0,
            "workers": processes,
            "ray_workers": ray,
            "workers_lost": lost + lost_on_ray,
        })
    }
}
