//! Keeps a sample of many small cells as bytes while it waits in a window, so that it takes no more than its size.

use std::sync::Arc;

use stoker_values::{Value, wire};

use crate::sample::{Sample, Work};

/// A leaf of this size is kept as it is.
const LARGE: usize = 1024;

const LEAF: u8 = 0;
const KEPT: u8 = 1;
const LIST: u8 = 2;
const TUPLE: u8 = 3;
const MAP: u8 = 4;

/// The values that were taken out of a sample.
pub struct Compact {
    bytes: Box<[u8]>,
    /// The keys of its maps, in order.
    names: Arc<[Arc<str>]>,
    kept: Vec<Value>,
}

/// Makes samples compact. Neighbours with the same keys share them.
#[derive(Default)]
pub struct Compactor {
    bytes: Vec<u8>,
    names: Vec<Arc<str>>,
    kept: Vec<Value>,
    latest_names: Arc<[Arc<str>]>,
}

fn each_value(sample: &mut Sample, visit: &mut impl FnMut(&mut Value)) {
    match &mut sample.work {
        Work::Ready(value) => visit(value),
        Work::Zip(parts) => parts.iter_mut().for_each(|part| each_value(part, visit)),
        Work::Dropped | Work::Failed(_) => {}
    }
}

impl Compactor {
    pub fn take(&mut self, sample: &mut Sample) -> Compact {
        each_value(sample, &mut |value| self.put(std::mem::take(value)));
        if *self.latest_names != *self.names {
            self.latest_names = self.names.drain(..).collect();
        }
        self.names.clear();
        let bytes = self.bytes.as_slice().into();
        self.bytes.clear();
        Compact { bytes, names: Arc::clone(&self.latest_names), kept: std::mem::take(&mut self.kept) }
    }

    fn open(&mut self, tag: u8, length: usize) {
        self.bytes.push(tag);
        self.bytes.extend((length as u64).to_le_bytes());
    }

    fn put(&mut self, value: Value) {
        let tag = if matches!(value, Value::List(_)) { LIST } else { TUPLE };
        match value {
            Value::List(items) | Value::Tuple(items) => {
                self.open(tag, items.len());
                items.into_iter().for_each(|item| self.put(item));
            }
            Value::Map(fields) => {
                self.open(MAP, fields.len());
                for (name, item) in fields {
                    self.names.push(name);
                    self.put(item);
                }
            }
            leaf if matches!(leaf, Value::Deferred(_)) || leaf.size() >= LARGE => {
                self.bytes.push(KEPT);
                self.kept.push(leaf);
            }
            leaf => {
                self.bytes.push(LEAF);
                wire::put(&mut self.bytes, &leaf).expect("only a deferred array can fail");
            }
        }
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    names: std::slice::Iter<'a, Arc<str>>,
    kept: std::vec::IntoIter<Value>,
}

impl Reader<'_> {
    fn get(&mut self) -> Option<Value> {
        let &tag = self.bytes.split_off_first()?;
        match tag {
            LEAF => return wire::get(&mut self.bytes).ok(),
            KEPT => return self.kept.next(),
            _ => {}
        }
        let length = wire::get_word(&mut self.bytes).ok()? as usize;
        if tag == MAP {
            let mut fields = Vec::with_capacity(length);
            for _ in 0..length {
                fields.push((Arc::clone(self.names.next()?), self.get()?));
            }
            return Some(Value::Map(fields));
        }
        let mut items = Vec::with_capacity(length);
        for _ in 0..length {
            items.push(self.get()?);
        }
        Some(if tag == LIST { Value::List(items) } else { Value::Tuple(items) })
    }
}

impl Compact {
    /// Gives the values back to the sample that they were taken from.
    pub fn restore(self, sample: &mut Sample) {
        let mut reader = Reader { bytes: &self.bytes, names: self.names.iter(), kept: self.kept.into_iter() };
        each_value(sample, &mut |value| *value = reader.get().expect("what was put can be read"));
    }
}
