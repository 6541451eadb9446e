//! What cuBLAS and cuBLASLt have been told, which says where scalars are and which questions are alike.

use std::collections::{BTreeMap, HashMap};

use stoker_cuda_wire::call::{Call, type_size};
use stoker_cuda_wire::message::{bytes_of, word_of};

const SCALE_TYPE: u32 = 1;
const POINTER_MODE: u32 = 2;
/// An operation's attributes that are device pointers: its bias, its auxiliary buffer and its scales.
const POINTERS: [u32; 10] = [8, 11, 17, 18, 19, 20, 21, 23, 24, 36];

#[derive(Default, Clone, Copy)]
pub struct Modes {
    pub stream: u64,
    pub pointer: u32,
    pub math: u32,
}

/// An operation, a layout or a preference.
#[derive(Default)]
struct Description {
    created_with: Vec<u64>,
    attributes: BTreeMap<u32, Vec<u8>>,
}

#[derive(Default)]
pub struct Blas {
    modes: HashMap<u64, Modes>,
    descriptions: HashMap<u64, Description>,
}

impl Blas {
    pub fn modes(&mut self, handle: u64) -> &mut Modes {
        self.modes.entry(handle).or_default()
    }

    pub fn describe(&mut self, handle: u64, created_with: &[u64]) {
        self.descriptions.entry(handle).or_default().created_with = created_with.into();
    }

    pub fn set(&mut self, call: Call, handle: u64, attribute: u32, value: &[u8]) {
        let is_pointer = call == Call::cublasLtMatmulDescSetAttribute && POINTERS.contains(&attribute);
        // Only whether there is one, and its alignment, can change the choice of algorithm.
        let alignment = [u8::from(word_of(value) == 0), word_of(value).trailing_zeros().min(8) as u8];
        let value = if is_pointer { &alignment } else { value };
        self.descriptions.entry(handle).or_default().attributes.insert(attribute, value.into());
    }

    pub(super) fn forget(&mut self, handle: u64) {
        self.modes.remove(&handle);
        self.descriptions.remove(&handle);
    }

    fn attribute(&self, handle: u64, attribute: u32) -> Option<u64> {
        Some(word_of(self.descriptions.get(&handle)?.attributes.get(&attribute)?))
    }

    pub(super) fn is_on_device(&self, call: Call, index: usize, words: &[u64]) -> bool {
        const ALPHA: usize = 2;
        if call != Call::cublasLtMatmul {
            return self.modes.get(&words[0]).is_some_and(|modes| modes.pointer != 0);
        }
        let mode = self.attribute(words[1], POINTER_MODE).unwrap_or(0);
        if index == ALPHA { mode != 0 } else { matches!(mode, 1 | 2) }
    }

    pub(super) fn scale_bytes(&self, operation: u64) -> Option<usize> {
        let created = || self.descriptions.get(&operation)?.created_with.get(1).copied();
        type_size(self.attribute(operation, SCALE_TYPE).or_else(created)?)
    }

    /// Appends what is the same for any two that were set up alike.
    pub fn summarize(&self, handle: u64, summary: &mut Vec<u8>) {
        let blank = Description::default();
        let Description { created_with, attributes } = self.descriptions.get(&handle).unwrap_or(&blank);
        summary.extend(bytes_of(&[created_with.len() as u64, attributes.len() as u64]));
        summary.extend(bytes_of(created_with));
        for (&attribute, value) in attributes {
            summary.extend(bytes_of(&[attribute.into(), value.len() as u64]).iter().chain(value));
        }
    }
}
