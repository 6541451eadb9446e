//! The client's numbers for the libraries' handles.

use std::collections::HashMap;

use stoker_cuda_wire::status::{self, Status};

/// The null handle and the two default streams are the same on both sides.
const LAST_SPECIAL: u64 = 2;
/// Above any address, and any number that the client picks.
const FIRST_FOUND: u64 = 1 << 58;

#[derive(Default)]
pub struct Handles {
    /// The real handle and its device.
    reals: HashMap<u64, (u64, usize)>,
    numbers: HashMap<u64, u64>,
    found: u64,
}

impl Handles {
    pub fn real(&self, number: u64) -> Status<u64> {
        if number <= LAST_SPECIAL {
            return Ok(number);
        }
        self.reals.get(&number).map(|&(real, _)| real).ok_or(status::INVALID_HANDLE)
    }

    pub fn device(&self, number: u64) -> Option<usize> {
        self.reals.get(&number).map(|&(_, device)| device)
    }

    pub fn insert(&mut self, number: u64, real: u64, device: usize) {
        self.reals.insert(number, (real, device));
        self.numbers.insert(real, number);
    }

    pub fn remove(&mut self, number: u64) {
        if let Some((real, _)) = self.reals.remove(&number) {
            self.numbers.remove(&real);
        }
    }

    /// The number of a handle that a library gave, which is a new one unless the client knows it.
    pub fn number(&mut self, real: u64, device: usize) -> u64 {
        if real <= LAST_SPECIAL {
            return real;
        }
        self.numbers.get(&real).copied().unwrap_or_else(|| {
            self.found += 16;
            self.insert(FIRST_FOUND + self.found, real, device);
            FIRST_FOUND + self.found
        })
    }
}
