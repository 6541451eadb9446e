//! Lookup tables for a file's Huffman codes.

use std::cell::RefCell;
use std::rc::Rc;

use super::header::Header;

/// How many bits of the stream index a table. With more, a file's tables no longer fit the first-level cache together.
pub(super) const WINDOW: u32 = 10;
const ENTRIES: usize = 1 << WINDOW;

/// An advance that takes any position past the end of its block.
const END_OF_BLOCK: u8 = 64;

/// One code of a table.
#[derive(Clone, Copy, Default)]
struct Code {
    /// Its bits, left-aligned in 16.
    start: u16,
    length: u8,
    /// How many bits of value follow it.
    size: u8,
    /// How far it moves through the block's 64 coefficients.
    advance: u8,
}

/// A code together with its value.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Symbol {
    /// In bits; 0 when the code and its value's sign don't fit the window, or there is no such code.
    pub length: u8,
    pub advance: u8,
    /// Added to all its bits, read as one number, this gives the value.
    pub bias: i16,
}

impl Code {
    /// A value whose first bit is 0 is negative, and stored as its ones' complement.
    fn symbol(self, positive: bool) -> Symbol {
        let code = i32::from(self.start >> (16 - self.length)) << self.size;
        let complement = if positive { 0 } else { (1 << self.size) - 1 };
        Symbol { length: self.length + self.size, advance: self.advance, bias: (-code - complement) as i16 }
    }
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
    /// The codes that `symbols` lacks, which are the highest. It has one for each 16 bits from `first_long` on.
    long: Vec<Code>,
    first_long: usize,
}

impl Table {
    fn new(definition: &[u8], dc: bool) -> Box<Self> {
        let mut table = Box::new(Self {
            symbols: [Symbol::default(); ENTRIES],
            strides: [Stride::default(); ENTRIES],
            long: Vec::new(),
            first_long: 0,
        });
        let (counts, bytes) = definition.split_at(16);
        let lengths = (1..=16).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        let mut short = [Code::default(); ENTRIES];
        let mut start = 0;
        for (length, &byte) in lengths.zip(bytes) {
            let (run, size) = (byte >> 4, byte & 15);
            let advance = if size > 0 || run == 15 { run + 1 } else { END_OF_BLOCK };
            let code = Code { start: start as u16, length, size, advance };
            let end = start + (1 << (16 - length));
            let entries = start >> (16 - WINDOW)..end >> (16 - WINDOW);
            // No 8-bit file has larger values, and the reader has room for two symbols of 27 bits.
            let is_valid = size <= 11;
            if is_valid && u32::from(length) <= WINDOW {
                short[entries.clone()].fill(code);
            }
            if u32::from(length) >= WINDOW {
                table.long.resize(end - table.first_long, if is_valid { code } else { Code::default() });
            } else {
                table.first_long = end;
                if is_valid {
                    let (negative, positive) =
                        table.symbols[entries].split_at_mut(1 << (WINDOW - 1 - u32::from(length)));
                    negative.fill(code.symbol(false));
                    positive.fill(code.symbol(true));
                }
            }
            start = end;
        }
        if !dc {
            table.fill_strides(&short, 0, WINDOW, Stride::default());
        }
        table
    }

    /// Fills the entries that start with the symbols of `so_far`, after which `free` bits of the window remain.
    fn fill_strides(&mut self, codes: &[Code; ENTRIES], first: usize, free: u32, so_far: Stride) {
        let mut rest = 0;
        while rest < 1 << free {
            let next = codes[rest << (WINDOW - free)];
            if next.length == 0 || u32::from(next.length) > free {
                self.strides[first + rest] = so_far;
                rest += 1;
                continue;
            }
            let stride = Stride {
                length: so_far.length + next.length + next.size,
                advance: so_far.advance + next.advance,
                limit: END_OF_BLOCK - so_far.advance,
            };
            let left = free.saturating_sub((next.length + next.size).into());
            let (start, span) = (first + rest, 1 << (free - u32::from(next.length)));
            if left == 0 || stride.advance >= END_OF_BLOCK {
                self.strides[start..start + span].fill(stride);
            } else {
                self.fill_strides(codes, start, left, stride);
                // The value's bits change nothing that follows them.
                for value in 1..1 << next.size {
                    self.strides.copy_within(start..start + (1 << left), start + (value << left));
                }
            }
            rest += span;
        }
    }

    /// The symbol that `bits` starts with, when the window has none. Its length is 0 if there is no such code.
    #[inline(always)]
    pub fn long_symbol(&self, bits: u64) -> Symbol {
        let code = self.long.get(((bits >> 48) as usize).wrapping_sub(self.first_long));
        code.filter(|code| code.length > 0)
            .map_or_else(Symbol::default, |code| code.symbol(bits << code.length >> 63 == 1))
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
