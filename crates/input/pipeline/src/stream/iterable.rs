//! A Python iterable. It is read on the thread that takes the batches, since it may be tied to that thread, and it
//! draws from the same global generators as the training loop.

use std::collections::VecDeque;

use crossbeam_channel::Receiver;
use stoker_diagnostic::Diagnostic;
use stoker_values::Value;

use super::{Context, Next, Purpose, Saved, Stream, sample_seed};
use crate::host::Items;
use crate::sample::{Fault, Origin, Sample};

type Answer = (Box<dyn Items>, Result<Vec<Result<Value, Diagnostic>>, Diagnostic>);

pub struct Iterable {
    source: usize,
    context: Context,
    /// The items are asked for one request ahead. With none, the iterable has ended.
    asked: Option<Receiver<Answer>>,
    ready: VecDeque<Result<Value, Diagnostic>>,
    /// How many items have been read, and given. A resumed pass reads again what was given, and skips it.
    read: u64,
    given: u64,
}

impl Iterable {
    pub fn new(source: usize, context: &Context, saved: &mut Saved) -> Self {
        let items = context.pass.engine.host.iterate(source, Purpose::Iterable.seed(context.seed, source as u64));
        let mut stream = Self {
            source,
            context: context.clone(),
            asked: None,
            ready: VecDeque::new(),
            read: 0,
            given: saved.number(),
        };
        stream.ask(items);
        stream
    }

    fn ask(&mut self, mut items: Box<dyn Items>) {
        let (engine, source) = (std::sync::Arc::clone(&self.context.pass.engine), self.source);
        self.asked = Some(self.context.pass.on_caller(move || {
            let few = engine.meters.sources[source].time(|| items.next_few());
            (items, few)
        }));
    }
}

impl Stream for Iterable {
    fn next(&mut self) -> Next {
        loop {
            let origin = Origin { source: self.source, file: 0, record: self.read };
            if let Some(value) = self.ready.pop_front() {
                self.read += 1;
                if self.read > self.given {
                    self.given = self.read;
                    return Ok(Some(Sample::new(origin, sample_seed(self.context.seed, origin, origin.record), value)));
                }
                continue;
            }
            let Some(asked) = self.asked.take() else { return Ok(None) };
            let (items, few) = asked.recv().map_err(|_| Fault::abandoned())?;
            self.ready = few.map_err(|message| Fault::fatal(Some(origin), message))?.into();
            if !self.ready.is_empty() {
                self.ask(items);
            } else if self.read < self.given {
                return Err(Fault::fatal(
                    Some(origin),
                    format!("it ends here, and the state is at item {}", self.given),
                ));
            }
        }
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.given);
    }
}
