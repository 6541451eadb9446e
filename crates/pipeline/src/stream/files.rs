//! The records of a source's files: in order, or from several shuffled files in turn.

use std::sync::Arc;
use std::time::Instant;

use stoker_operators::Random;
use stoker_sources::{Format, Position, Record, Records};
use stoker_stores::{Error, Listing};
use stoker_value::guard;

use super::{Context, Next, Purpose, Saved, Stream, counts, sample_seed};
use crate::plan::Split;
use crate::sample::{Fault, Origin, Sample};
use crate::shares::Hand;
use crate::source::{Kind, Source};

const INTERLEAVED_FILES: usize = 8;

/// The records of a file that this rank reads.
#[derive(Clone)]
struct Part {
    file: usize,
    records: std::ops::Range<u64>,
}

struct Reading {
    part: usize,
    /// How many records of the file lie before `position`.
    ordinal: u64,
    position: Position,
    reader: Option<Box<dyn Records>>,
}

pub struct Files {
    id: usize,
    source: Arc<Source>,
    context: Context,
    parts: Vec<Part>,
    /// With counted files, where this rank's batches end.
    hand: Option<Hand>,
    at_once: usize,
    given: u64,
    next_part: usize,
    /// The first one's turn is next.
    readings: std::collections::VecDeque<Reading>,
}

pub fn files_of(source: &Source) -> (&Listing, &dyn Format) {
    let Kind::Records { listing, format, .. } = &source.kind else {
        unreachable!("other sources are indexed or iterable")
    };
    (listing, &**format)
}

/// The parts that hold `length` records from the `start`th on, going round again if they run out.
fn run_of(order: &[usize], counts: &[u64], mut start: u64, mut length: u64) -> Vec<Part> {
    let mut parts = Vec::new();
    for &file in order.iter().cycle() {
        if length == 0 {
            break;
        }
        let taken = counts[file].saturating_sub(start).min(length);
        parts.extend((taken > 0).then(|| Part { file, records: start..start + taken }));
        (start, length) = (start.saturating_sub(counts[file]), length - taken);
    }
    parts
}

impl Files {
    pub fn open(
        id: usize,
        interleave: bool,
        split: Split,
        context: &Context,
        saved: &mut Saved,
    ) -> Result<Self, Arc<Fault>> {
        let engine = &context.pass.engine;
        let source = Arc::clone(&engine.sources[id]);
        let mut order: Vec<usize> = (0..files_of(&source).0.len()).collect();
        if interleave {
            Random::new(Purpose::Files.seed(context.seed, id as u64)).shuffle(&mut order);
        }
        let whole = |&file: &usize| Part { file, records: 0..u64::MAX };
        let (rank, ranks) = (engine.options.rank as usize, engine.options.world_size as usize);
        let (parts, hand): (Vec<Part>, _) = match split {
            Split::None => (order.iter().map(whole).collect(), None),
            Split::Files => (order.iter().skip(rank).step_by(ranks).map(whole).collect(), None),
            Split::Records(shares) => {
                let counts = counts::of(id, &context.pass)?;
                let total = counts.iter().sum();
                let (start, hand) =
                    ((0..shares.rank).map(|rank| shares.hand(total, rank).own).sum(), shares.hand(total, shares.rank));
                (run_of(&order, &counts, start, hand.samples()), Some(hand))
            }
        };
        let (given, next_part, open) = (saved.number(), saved.number() as usize, saved.number());
        let reading = |_| {
            let [part, ordinal, offset, passed] = [(); 4].map(|()| saved.number());
            Reading { part: part as usize, ordinal, position: Position { offset, passed }, reader: None }
        };
        let readings = (0..open).map(reading).collect();
        let at_once = if interleave { INTERLEAVED_FILES } else { 1 };
        Ok(Self { id, source, context: context.clone(), parts, hand, at_once, given, next_part, readings })
    }

    /// The next record of a part.
    fn read(&self, reading: &mut Reading) -> Result<Option<Record>, Error> {
        let ((listing, format), part) = (files_of(&self.source), &self.parts[reading.part]);
        while reading.ordinal < part.records.end && !self.context.pass.is_abandoned() {
            let reader = match &mut reading.reader {
                Some(reader) => reader,
                unopened => unopened.insert(format.open(&listing.file(part.file), reading.position)?),
            };
            let record = reader.next();
            reading.position = reader.position();
            let Some(record) = record? else {
                let short = || Error::Unavailable("the file has fewer records than when it was counted".into());
                return if self.hand.is_some() { Err(short()) } else { Ok(None) };
            };
            reading.ordinal += 1;
            if reading.ordinal > part.records.start {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

impl Stream for Files {
    fn next(&mut self) -> Next {
        loop {
            while self.readings.len() < self.at_once && self.next_part < self.parts.len() {
                self.readings.push_back(Reading {
                    part: self.next_part,
                    ordinal: 0,
                    position: Position::default(),
                    reader: None,
                });
                self.next_part += 1;
            }
            let Some(mut reading) = self.readings.pop_front() else { return Ok(None) };
            let (engine, started) = (&self.context.pass.engine, Instant::now());
            let mut origin = Origin { source: self.id, file: self.parts[reading.part].file, record: 0 };
            engine.watch.reading(origin);
            let read = guard(|| self.read(&mut reading)).unwrap_or_else(|reason| Err(Error::Bad(reason)));
            engine.meters.sources[self.id].add(started.elapsed(), 1);
            // A file that could not be opened has no record to name.
            origin.record = if reading.reader.is_some() { reading.position.passed + 1 } else { 0 };
            let seed = sample_seed(self.context.seed, origin, reading.ordinal);
            let value = match read {
                _ if self.context.pass.is_abandoned() => return Err(Fault::abandoned()),
                Ok(None) => continue,
                Err(Error::Unavailable(message)) => return Err(Fault::fatal(Some(origin), message)),
                Err(Error::Bad(message)) if engine.options.skip_errors => {
                    Err(format!("{message}\nThe rest of this file was skipped too."))
                }
                Err(Error::Bad(message)) => Err(message),
                Ok(Some(record)) => {
                    origin.record = record.number;
                    self.readings.push_back(reading);
                    record.raw
                }
            };
            self.given += 1;
            let ends_batch = self.hand.as_ref().is_some_and(|hand| hand.cuts_after(self.given));
            return Ok(Some(Sample { ends_batch, ..Sample::new(origin, seed, value) }));
        }
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.extend([self.given, self.next_part as u64, self.readings.len() as u64]);
        for reading in &self.readings {
            position.extend([reading.part as u64, reading.ordinal, reading.position.offset, reading.position.passed]);
        }
    }
}
