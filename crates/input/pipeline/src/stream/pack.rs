//! Joins rows of tokens end to end, and cuts them into rows of one length.

use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_transforms::mix;
use stoker_values::{Array, Key, Value};

use super::{Next, Stream};
use crate::sample::{Fault, Origin, Sample, Work};

struct Document {
    origin: Origin,
    seed: u64,
    tokens: Vec<i64>,
}

pub struct Pack {
    length: usize,
    on: Option<Key>,
    pad: Option<i64>,
    input: Box<dyn Stream>,
    /// The position before the current document, and how many of its tokens have been used.
    before: Vec<u64>,
    used: usize,
    document: Option<Document>,
}

fn tokens_of(value: &mut Value, on: Option<&Key>) -> Result<Vec<i64>, Diagnostic> {
    let field = value.field(on)?;
    let array = field.to_array().ok().filter(|array| array.shape().len() == 1 && array.dtype().is_integer());
    let array = array.ok_or_else(|| format!("pack: expected a row of token ids, and got {}", field.describe()))?;
    Ok(array.elements().map_or_else(|| array.numbers().map(|id| id as i64).collect(), <[i64]>::to_vec))
}

impl Pack {
    pub fn new(length: usize, on: Option<Key>, pad: Option<i64>, used: u64, input: Box<dyn Stream>) -> Self {
        Self { length, on, pad, before: input.position(), input, used: used as usize, document: None }
    }

    /// Finds the next document. The bad ones before it join `row`'s list of skipped records.
    fn read(&mut self, row: &mut Sample) -> Result<bool, Arc<Fault>> {
        while self.document.is_none() {
            let Some(mut sample) = self.input.next()? else { return Ok(false) };
            if let Work::Ready(value) = &mut sample.work {
                match tokens_of(value, self.on.as_ref()) {
                    Ok(tokens) => self.document = Some(Document { origin: sample.origin, seed: sample.seed, tokens }),
                    Err(message) => sample.fail(message),
                }
            }
            row.skipped.append(&mut sample.skipped);
            if let Work::Failed(fault) = sample.work {
                row.skipped.push(fault);
            }
            if self.document.is_none() {
                self.before = self.input.position();
            }
        }
        Ok(true)
    }
}

impl Stream for Pack {
    fn next(&mut self) -> Next {
        let (mut row, mut tokens) = (Sample { records: 1, ..Sample::default() }, Vec::with_capacity(self.length));
        while tokens.len() < self.length && self.read(&mut row)? {
            let document = self.document.as_ref().expect("it was just read");
            if tokens.is_empty() {
                (row.origin, row.seed) = (document.origin, mix(document.seed, self.used as u64));
            }
            let rest = document.tokens.get(self.used..).unwrap_or_default();
            let count = rest.len().min(self.length - tokens.len());
            tokens.extend_from_slice(&rest[..count]);
            self.used += count;
            if count == rest.len() {
                (self.document, self.used, self.before) = (None, 0, self.input.position());
            }
        }
        if let Some(pad) = self.pad.filter(|_| !tokens.is_empty()) {
            tokens.resize(self.length, pad);
        }
        if tokens.len() < self.length {
            return Ok((!row.skipped.is_empty()).then_some(row));
        }
        let array = Value::Array(
            Array::from_elements(vec![self.length], &tokens).map_err(|reason| Fault::fatal(None, reason))?,
        );
        row.work = Work::Ready(match &self.on {
            Some(Key::Name(name)) => Value::Map(vec![(Arc::clone(name), array)]),
            _ => array,
        });
        Ok(Some(row))
    }

    fn save(&self, position: &mut Vec<u64>) {
        position.push(self.used as u64);
        position.extend(&self.before);
    }
}
