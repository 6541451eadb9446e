//! Objects by their handles. No handle is used twice, or for two kinds.

use std::collections::BTreeMap;

use crate::{INVALID_HANDLE, Status};

pub struct Table<T, const KIND: u64> {
    count: u64,
    pub items: BTreeMap<u64, T>,
}

impl<T, const KIND: u64> Default for Table<T, KIND> {
    fn default() -> Self {
        Self { count: 0, items: BTreeMap::new() }
    }
}

impl<T, const KIND: u64> Table<T, KIND> {
    pub fn add(&mut self, item: T) -> u64 {
        self.count += 1;
        self.items.insert(KIND << 32 | self.count, item);
        KIND << 32 | self.count
    }

    pub fn get(&mut self, handle: u64) -> Status<&mut T> {
        self.items.get_mut(&handle).ok_or(INVALID_HANDLE)
    }

    pub fn remove(&mut self, handle: u64) -> Status<T> {
        self.items.remove(&handle).ok_or(INVALID_HANDLE)
    }
}
