//! Ranges of addresses that don't overlap.

use std::collections::BTreeMap;
use std::ops::Range;

pub struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Ranges<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn insert(&mut self, start: u64, bytes: u64, value: T) {
        self.0.insert(start, (start.saturating_add(bytes), value));
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }

    pub fn find(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
