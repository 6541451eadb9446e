//! Computes a stream ahead of its reader, in parallel and in order. A feeder thread cuts the stream into jobs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use stoker_values::guard;

use super::{Next, Opened, Stream};
use crate::rules::scale::prefetch_depth;
use crate::run::Pass;
pub use crate::run::job::Cut;
use crate::run::job::{Done, Gauge, Job};
use crate::sample::{Fault, Sample};

/// Samples from a slow source are not held back for longer than this to make a larger job.
const LONGEST_WAIT: Duration = Duration::from_millis(5);

/// What the reader waits for next.
pub enum Awaited<'a> {
    Job(&'a Receiver<Receiver<Done>>),
    Result(&'a Receiver<Done>),
}

pub struct Ahead {
    pass: Arc<Pass>,
    /// In order. A job with no samples marks the end.
    jobs: Receiver<Receiver<Done>>,
    job: Option<Receiver<Done>>,
    /// Tells the feeder that there is room for another job.
    room: Sender<()>,
    /// Without prefetching, it is told only when the reader comes for more.
    owes_room: bool,
    ready: VecDeque<(Sample, Vec<u64>)>,
    ended: bool,
    position: Vec<u64>,
}

struct Feeder {
    pass: Arc<Pass>,
    cut: Arc<Cut>,
    gauge: Arc<Gauge>,
    jobs: Sender<Receiver<Done>>,
    room: Receiver<()>,
}

impl Feeder {
    /// The samples of one job, the positions after its results, and what stopped the stream, if anything did.
    fn gather(&self, input: &mut dyn Stream) -> (Vec<Sample>, Vec<Vec<u64>>, Option<Done>) {
        let (mut samples, mut positions, started) = (Vec::new(), Vec::new(), Instant::now());
        let batch = if let Cut::Batches { size, .. } = *self.cut { Some(size as usize) } else { None };
        let most = batch.unwrap_or_else(|| self.gauge.samples_for_a_job(self.pass.tuning.prefetch_bound));
        let end = loop {
            let sample = match input.next() {
                Ok(Some(sample)) => sample,
                Ok(None) => break Some(Ok(Vec::new())),
                Err(fault) if batch.is_some() => return (Vec::new(), Vec::new(), Some(Err(fault))),
                Err(fault) => break Some(Err(fault)),
            };
            let is_cut = if batch.is_some() { sample.ends_batch } else { started.elapsed() > LONGEST_WAIT };
            positions.extend(batch.is_none().then(|| input.position()));
            samples.push(sample);
            if is_cut || samples.len() >= most {
                break None;
            }
        };
        positions.extend(batch.is_some().then(|| input.position()));
        (samples, positions, end)
    }

    /// Gives what ended the stream, or nothing if the reader has gone.
    fn feed(&self, input: &mut dyn Stream) -> Option<Done> {
        let (engine, mut ahead) = (&self.pass.engine, 0);
        let depth = || match engine.options.uses("prefetch") {
            true => prefetch_depth(self.pass.tuning.prefetch_bound, self.gauge.job_bytes(), engine.parallelism),
            false => 1,
        };
        loop {
            while ahead >= depth() {
                self.room.recv().ok()?;
                ahead -= 1;
            }
            let (samples, positions, end) = self.gather(input);
            if !samples.is_empty() {
                self.jobs.send(Job::start(samples, positions, &self.cut, &self.gauge, &self.pass)).ok()?;
                ahead += 1;
            }
            if end.is_some() {
                return end;
            }
        }
    }

    fn run(self, open: impl FnOnce() -> Opened) {
        stoker_storage::stop_retrying_when(Arc::clone(&self.pass.abandoned));
        let end = guard(|| open().map_or_else(|fault| Some(Err(fault)), |mut input| self.feed(&mut *input)));
        if let Some(end) = end.unwrap_or_else(|reason| Some(Err(Fault::fatal(None, reason)))) {
            let (sender, receiver) = bounded(1);
            let _ = (sender.send(end), self.jobs.send(receiver));
        }
    }
}

impl Ahead {
    /// `open` runs on the feeder's thread, and gives a stream that is at `position`.
    pub fn start(
        open: impl FnOnce() -> Opened + Send + 'static,
        position: Vec<u64>,
        cut: Cut,
        pass: &Arc<Pass>,
    ) -> Result<Self, Arc<Fault>> {
        let ((sender, jobs), (room, receiver)) = (unbounded(), unbounded());
        let feeder =
            Feeder { pass: Arc::clone(pass), cut: Arc::new(cut), gauge: Arc::default(), jobs: sender, room: receiver };
        let thread = std::thread::Builder::new().name("stoker-feed".into()).spawn(move || feeder.run(open));
        thread.map_err(|error| Fault::fatal(None, format!("a thread could not be started: {error}")))?;
        Ok(Self {
            pass: Arc::clone(pass),
            jobs,
            job: None,
            room,
            owes_room: false,
            ready: VecDeque::new(),
            ended: false,
            position,
        })
    }

    pub fn over(input: Box<dyn Stream>, cut: Cut, pass: &Arc<Pass>) -> Result<Self, Arc<Fault>> {
        let position = input.position();
        Self::start(|| Ok(input), position, cut, pass)
    }

    /// The next sample if it is ready, or else what to wait for.
    pub fn try_next(&mut self) -> Result<Next, Awaited<'_>> {
        while self.ready.is_empty() && !self.ended {
            self.make_room();
            let is_gone = |error: crossbeam_channel::TryRecvError| error.is_disconnected() || self.pass.is_abandoned();
            let done = match self.job.as_ref().map(Receiver::try_recv) {
                Some(Ok(done)) => done,
                Some(Err(error)) if is_gone(error) => Err(Fault::abandoned()),
                Some(Err(_)) => return Err(Awaited::Result(self.job.as_ref().expect("it was just tried"))),
                None => match self.jobs.try_recv() {
                    Ok(job) => {
                        self.job = Some(job);
                        continue;
                    }
                    Err(error) if is_gone(error) => Err(Fault::abandoned()),
                    Err(_) => return Err(Awaited::Job(&self.jobs)),
                },
            };
            self.job = None;
            match done {
                Ok(samples) => (self.ended, self.ready) = (samples.is_empty(), samples.into()),
                Err(fault) => return Ok(Err(fault)),
            }
            self.owes_room = true;
            if self.pass.engine.options.uses("prefetch") {
                self.make_room();
            }
        }
        let next = self.ready.pop_front();
        Ok(Ok(next.map(|(sample, position)| {
            self.position = position;
            sample
        })))
    }

    fn make_room(&mut self) {
        if std::mem::take(&mut self.owes_room) {
            let _ = self.room.send(());
        }
    }
}

impl<'a> Awaited<'a> {
    pub fn add_to(&self, select: &mut crossbeam_channel::Select<'a>) {
        match *self {
            Self::Job(jobs) => select.recv(jobs),
            Self::Result(job) => select.recv(job),
        };
    }
}

impl Stream for Ahead {
    fn next(&mut self) -> Next {
        loop {
            let mut select = crossbeam_channel::Select::new();
            match self.try_next() {
                Ok(next) => return next,
                Err(awaited) => awaited.add_to(&mut select),
            }
            select.ready();
        }
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.extend(&self.position);
    }
}
