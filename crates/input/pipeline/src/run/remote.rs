//! Sends samples to a worker, and sends them again if it dies. Steps are seeded, so a second try gives the same.

use std::io::{BufReader, BufWriter};
use std::time::{Duration, Instant};

use stoker_diagnostic::Diagnostic;
use stoker_values::{Key, Value};

use super::pass::Pass;
use super::serve::{Reply, read_reply, write_request};
use super::workers::Workers;
use crate::host::{Slot, Stop};
use crate::sample::Origin;
use crate::step::Place;

/// A sample that this many fresh workers in a row die of is taken to be the cause.
const MOST_DEATHS: usize = 3;
const BUFFER_BYTES: usize = 32 << 10;

/// Why a trip brought no reply.
enum TripError {
    /// With the step that it was in, and how it ended.
    Died(Option<usize>, String),
    NoWorker(Diagnostic),
}

struct Trip<'a> {
    pass: &'a Pass,
    workers: &'a Workers,
    ids: &'a [usize],
}

impl Trip<'_> {
    fn attempt(&self, samples: &[(u64, Value)], origins: &[Origin], fresh: bool) -> Result<Reply, TripError> {
        let engine = &self.pass.engine;
        let mut link = self.workers.take(&*engine.host, &self.pass.abandoned, fresh).map_err(TripError::NoWorker)?;
        let (progress, started) = (link.progress(), Instant::now());
        let _watched = engine.watch.begin(self.ids, origins, progress.clone());
        let sent = write_request(&mut BufWriter::with_capacity(BUFFER_BYTES, &mut link), self.ids, samples);
        let reply = sent.and_then(|()| {
            read_reply(&mut BufReader::with_capacity(BUFFER_BYTES, &mut link), self.ids.len(), samples.len())
        });
        self.workers.give_back(&self.pass.abandoned, reply.is_ok().then_some(link));
        if self.pass.is_abandoned() {
            return Err(TripError::NoWorker("the pass was abandoned".into()));
        }
        let reply = reply.map_err(|error| {
            let fate = progress.as_ref().and_then(|it| it.fate()).unwrap_or_else(|| format!("was lost ({error})"));
            TripError::Died(
                progress.and_then(|it| it.position()).map(|(step, _)| step).filter(|step| self.ids.contains(step)),
                fate,
            )
        })?;
        engine
            .meters
            .moving
            .add(started.elapsed().saturating_sub(Duration::from_nanos(reply.0.iter().sum())), samples.len());
        Ok(reply)
    }

    fn alone(&self, sample: &(u64, Value), origin: Origin) -> Reply {
        let mut deaths = 0;
        let stop = loop {
            match self.attempt(std::slice::from_ref(sample), &[origin], deaths > 0) {
                Ok(reply) => return reply,
                Err(TripError::NoWorker(reason)) => break Stop::fatal(Some(self.ids[0]), reason),
                Err(TripError::Died(..)) if deaths < MOST_DEATHS => deaths += 1,
                Err(TripError::Died(step, fate)) => {
                    let message = format!("a worker {fate} on this sample, and so did its {MOST_DEATHS} replacements");
                    // Only a worker that is known to have died in a step shows that the sample is bad.
                    break if step.is_some() {
                        Stop::failed(step, message)
                    } else {
                        Stop::fatal(Some(self.ids[0]), message)
                    };
                }
            }
        };
        (vec![0; self.ids.len()], vec![Err(stop)])
    }

    fn make(&self, samples: &[(u64, Value)], origins: &[Origin]) -> Reply {
        let mut whole = (vec![0; self.ids.len()], Vec::new());
        match self.attempt(samples, origins, false) {
            Ok(reply) => return reply,
            Err(TripError::NoWorker(reason)) => {
                whole.1.resize(samples.len(), Err(Stop::fatal(Some(self.ids[0]), reason)))
            }
            Err(TripError::Died(..)) => {
                for (sample, &origin) in samples.iter().zip(origins) {
                    let (times, results) = self.alone(sample, origin);
                    whole.0.iter_mut().zip(times).for_each(|(sum, time)| *sum += time);
                    whole.1.extend(results);
                    if let Some(fatal @ Err(Stop::Fatal { .. })) = whole.1.last().cloned() {
                        whole.1.resize(samples.len(), fatal);
                        break;
                    }
                }
            }
        }
        whole
    }
}

/// The fields of `value` that have these `keys`, if it is a map with all of them.
fn excerpt(value: &Value, keys: Option<&[&Key]>) -> Option<Value> {
    let (Value::Map(fields), keys) = (value, keys?) else { return None };
    let is = |key: &Key, name: &str| matches!(key, Key::Name(key) if **key == *name);
    let wanted = fields.iter().filter(|(name, _)| keys.iter().any(|key| is(key, name)));
    keys.iter().all(|key| fields.iter().any(|(name, _)| is(key, name))).then(|| Value::Map(wanted.cloned().collect()))
}

/// As [`steps::run`](super::steps::run), at `place`. Steps that all work on named fields are sent only those.
pub fn run(pass: &Pass, place: Place, ids: &[usize], slots: &mut [Slot], origins: &[Origin]) -> Vec<u64> {
    let engine = &pass.engine;
    let fields = || ids.iter().map(|&id| &engine.steps[id].fields);
    let keys: Option<Vec<&Key>> = fields().map(|it| it.on.as_ref().filter(|_| it.targets.is_empty())).collect();
    let (mut samples, mut sent) = (Vec::new(), Vec::new());
    for (index, slot) in slots.iter_mut().enumerate() {
        let Ok(value) = &mut slot.value else { continue };
        let part = excerpt(value, keys.as_deref());
        let (is_part, mut part) = (part.is_some(), part.unwrap_or_else(|| std::mem::take(value)));
        match engine.meters.deferred.time(|| part.compute()) {
            Ok(()) => {
                samples.push((slot.seed, part));
                sent.push((index, is_part));
            }
            Err(message) => slot.value = Err(Stop::failed(None, message)),
        }
    }
    if samples.is_empty() {
        return vec![0; ids.len()];
    }
    let trip = Trip { pass, workers: if place == Place::Ray { &engine.ray } else { &engine.processes }, ids };
    let origins: Vec<Origin> = sent.iter().map(|&(index, _)| origins[index]).collect();
    let (times, results) = engine.pool.waiting(|| trip.make(&samples, &origins));
    for ((index, is_part), result) in sent.into_iter().zip(results) {
        match (&mut slots[index].value, result) {
            (Ok(Value::Map(fields)), Ok(Value::Map(changed))) if is_part => {
                for (name, value) in changed {
                    fields.iter_mut().filter(|field| field.0 == name).for_each(|field| field.1 = value.clone());
                }
            }
            (value, result) => *value = result,
        }
    }
    times
}
