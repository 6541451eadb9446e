//! Lookup tables for a file's Huffman codes.

use std::cell::RefCell;
use std::rc::Rc;

use super::Header;

/// How many bits of the stream index a table.
pub(super) const WINDOW: u32 = 12;
const ENTRIES: usize = 1 << WINDOW;

/// An advance that takes any position past the end of its block.
const END_OF_BLOCK: u8 = 64;

/// One code, and the bits of value that follow it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Symbol {
    /// Of the code and value together; 0 when the code is longer than the window, or is no code.
    pub length: u8,
    /// How far it moves through the block's 64 coefficients.
    pub advance: u8,
    /// Of the code alone.
    pub code_length: u8,
    /// Of the value alone.
    pub size: u8,
}

/// As many symbols as one window holds, for stepping over them at once.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Stride {
    pub length: u8,
    pub advance: u8,
    /// The stride may be taken from positions below this; from others the block could end before its last symbol.
    pub limit: u8,
}

pub(super) struct Table {
    pub symbols: [Symbol; ENTRIES],
    pub strides: [Stride; ENTRIES],
    /// The codes longer than the window, in order, each with the first 16-bit value beyond it.
    long: Vec<(u32, Symbol)>,
}

/// The length of the valid table definition that `bytes` starts with: 16 counts, then the symbols.
pub(super) fn definition_length(bytes: &[u8], dc: bool) -> Option<usize> {
    let (counts, rest) = bytes.split_first_chunk::<16>()?;
    let total = counts.iter().map(|&count| usize::from(count)).sum();
    let space: u32 = counts.iter().zip((0..16).rev()).map(|(&count, shift)| u32::from(count) << shift).sum();
    let symbols = rest.get(..total)?;
    // The code of all ones is reserved.
    (total <= 256 && space < 1 << 16 && (!dc || symbols.iter().all(|&symbol| symbol < 16))).then_some(16 + total)
}

impl Table {
    fn new(definition: &[u8], dc: bool) -> Box<Self> {
        let mut table = Box::new(Self {
            symbols: [Symbol::default(); ENTRIES],
            strides: [Stride::default(); ENTRIES],
            long: Vec::new(),
        });
        let (counts, bytes) = definition.split_at(16);
        let lengths = (1..=16).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        let mut start = 0;
        for (code_length, &byte) in lengths.zip(bytes) {
            let (run, size) = (byte >> 4, byte & 15);
            let advance = if size > 0 || run == 15 { run + 1 } else { END_OF_BLOCK };
            let mut symbol = Symbol { length: code_length + size, advance, code_length, size };
            if size > 11 {
                // No 8-bit file uses these, and the reader has room for two symbols of 27 bits.
                symbol = Symbol::default();
            }
            let end = start + (1 << (16 - code_length));
            if u32::from(code_length) <= WINDOW {
                table.symbols[start >> (16 - WINDOW)..end >> (16 - WINDOW)].fill(symbol);
            } else {
                table.long.push((end as u32, symbol));
            }
            start = end;
        }
        if !dc {
            table.fill_strides(0, WINDOW, Stride::default());
        }
        table
    }

    /// Fills the entries that start with the symbols of `so_far`, after which `free` bits of the window remain.
    fn fill_strides(&mut self, first: usize, free: u32, so_far: Stride) {
        let mut rest = 0;
        while rest < 1 << free {
            let next = self.symbols[rest << (WINDOW - free)];
            if next.length == 0 || u32::from(next.code_length) > free {
                self.strides[first + rest] = so_far;
                rest += 1;
                continue;
            }
            let stride = Stride {
                length: so_far.length + next.length,
                advance: so_far.advance + next.advance,
                limit: END_OF_BLOCK - so_far.advance,
            };
            let left = free.saturating_sub(next.length.into());
            if left == 0 || stride.advance >= END_OF_BLOCK {
                let span = 1 << (free - u32::from(next.code_length));
                self.strides[first + rest..][..span].fill(stride);
                rest += span;
            } else {
                self.fill_strides(first + rest, left, stride);
                // The value's bits change nothing that follows them.
                let (start, span) = (first + rest, 1 << left);
                for value in 1..1 << next.size {
                    self.strides.copy_within(start..start + span, start + value * span);
                }
                rest += span << next.size;
            }
        }
    }

    /// The symbol that `bits` starts with, when the window has none. Its length is 0 if there is no such code.
    #[cold]
    pub fn long_symbol(&self, bits: u64) -> Symbol {
        let code = (bits >> 48) as u32;
        match self.long.iter().find(|(end, _)| code < *end) {
            Some(&(end, symbol)) if code + (1 << (16 - symbol.code_length)) >= end => symbol,
            _ => Symbol::default(),
        }
    }
}

/// Every component's DC and AC table.
pub(super) struct Tables(Vec<[Rc<Table>; 2]>);

impl Tables {
    /// Most encoders write the same few tables into every file, so each thread keeps the latest.
    pub fn shared(bytes: &[u8], header: &Header) -> Self {
        const KEPT: usize = 12;
        type Known = (bool, Vec<u8>, Rc<Table>);
        thread_local!(static RECENT: RefCell<Vec<Known>> = const { RefCell::new(Vec::new()) });
        RECENT.with_borrow_mut(|recent| {
            let mut find = |definition: &[u8], dc: bool| {
                let known = match recent.iter().position(|known| known.0 == dc && known.1 == definition) {
                    Some(index) => recent.remove(index),
                    None => (dc, definition.to_vec(), Table::new(definition, dc).into()),
                };
                recent.insert(0, known);
                recent.truncate(KEPT);
                Rc::clone(&recent[0].2)
            };
            let pairs = header.components.iter();
            Self(pairs.map(|it| [find(&bytes[it.dc.clone()], true), find(&bytes[it.ac.clone()], false)]).collect())
        })
    }

    pub fn of(&self, component: usize) -> (&Table, &Table) {
        (&self.0[component][0], &self.0[component][1])
    }
}
