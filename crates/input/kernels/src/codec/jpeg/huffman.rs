//! Lookup tables for a file's Huffman codes.

use std::cell::RefCell;
use std::rc::Rc;

use super::header::Header;

/// How many bits of the stream index each kind of table. With more, a file's tables no longer fit the first-level
/// cache together.
pub(super) const WINDOW: u32 = 10;
pub(super) const PAIR_WINDOW: u32 = 11;
pub(super) const STRIDE_WINDOW: u32 = 11;

/// An advance that takes any position past the end of its block.
pub(super) const END_OF_BLOCK: u8 = 64;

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
    /// Whether its value is a number of blocks that end here, as in a progressive file.
    counts_blocks: bool,
}

/// For the first [`WINDOW`] bits of the stream, the code that they start with, if it is no longer.
type ShortCodes = [Code; 1 << WINDOW];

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
    #[inline(always)]
    fn symbol(self, positive: bool) -> Symbol {
        let code = i32::from(self.start >> (16 - self.length)) << self.size;
        let offset = if self.counts_blocks { 1 << self.size } else { i32::from(!positive) * (1 - (1 << self.size)) };
        Symbol { length: self.length + self.size, advance: self.advance, bias: (offset - code) as i16 }
    }

    /// How many bits tell it and its value's sign.
    fn telling_bits(self) -> u32 {
        (self.length + u8::from(self.size > 0)).into()
    }
}

/// The code that `length` bits start with, if they hold all of it.
#[inline(always)]
fn code_in(codes: &ShortCodes, bits: usize, length: u32) -> Option<Code> {
    Some(codes[(bits << WINDOW >> length) % codes.len()]).filter(|code| (1..=length).contains(&code.length.into()))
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

/// Two symbols that are read at once: each has to wait for the one before, so that nearly halves the time.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct Pair {
    /// The length and advance of both, and the bias of the second. The length is 0 if the window tells no symbol.
    pub both: Symbol,
    pub first_length: u8,
    pub first_advance: u8,
    pub first_value: i16,
}

/// What a table's symbols stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Differences of DC coefficients, or a baseline file's AC coefficients.
    Sequential,
    /// A progressive file's AC coefficients.
    Progressive,
}

pub(super) struct Table {
    pub symbols: [Symbol; 1 << WINDOW],
    /// The codes that `symbols` lacks, which are the highest. It has one for each 16 bits from `first_long` on.
    long: Vec<Code>,
    first_long: usize,
}

fn codes(definition: &[u8], kind: Kind) -> impl Iterator<Item = (Code, bool)> {
    let (counts, bytes) = definition.split_at(16);
    let lengths = (1..=16).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
    lengths.zip(bytes).scan(0, move |next: &mut u32, (length, &byte): (u8, _)| {
        let (run, size, start) = (byte >> 4, byte & 15, *next as u16);
        *next += 1 << (16 - length);
        let advance = if size > 0 || run == 15 { run + 1 } else { END_OF_BLOCK };
        let counts_blocks = kind == Kind::Progressive && advance == END_OF_BLOCK;
        // No 8-bit file has larger values, and the reader has room for two symbols of 27 bits.
        Some((Code { start, length, size: if counts_blocks { run } else { size }, advance, counts_blocks }, size <= 11))
    })
}

impl Table {
    pub fn new(definition: &[u8], kind: Kind) -> Self {
        let mut table = Self { symbols: [Symbol::default(); 1 << WINDOW], long: Vec::new(), first_long: 0 };
        for (code, is_valid) in codes(definition, kind) {
            let (start, length) = (usize::from(code.start), u32::from(code.length));
            let end = start + (1 << (16 - length));
            if length >= WINDOW {
                table.long.resize(end - table.first_long, if is_valid { code } else { Code::default() });
                continue;
            }
            table.first_long = end;
            if is_valid {
                let entries = &mut table.symbols[start >> (16 - WINDOW)..end >> (16 - WINDOW)];
                let (negative, positive) = entries.split_at_mut(entries.len() / 2);
                negative.fill(code.symbol(false));
                positive.fill(code.symbol(true));
            }
        }
        table
    }

    /// The symbol that `bits` starts with, when the window has none.
    #[inline(always)]
    pub fn long_symbol(&self, bits: u64) -> Option<Symbol> {
        let code = self.long.get(((bits >> 48) as usize).wrapping_sub(self.first_long))?;
        (code.length > 0).then(|| code.symbol(bits << code.length >> 63 == 1))
    }
}

/// A baseline file's table of AC coefficients.
pub(super) struct AcTable {
    pub pairs: [Pair; 1 << PAIR_WINDOW],
    pub strides: [Stride; 1 << STRIDE_WINDOW],
    pub single: Table,
}

impl AcTable {
    fn new(definition: &[u8]) -> Rc<Self> {
        let mut short = [Code::default(); 1 << WINDOW];
        for (code, is_valid) in codes(definition, Kind::Sequential) {
            if let Some(free) = WINDOW.checked_sub(code.length.into()).filter(|_| is_valid) {
                short[usize::from(code.start >> (16 - WINDOW))..][..1 << free].fill(code);
            }
        }
        let mut shared = Rc::new(Self {
            pairs: [Pair::default(); 1 << PAIR_WINDOW],
            strides: [Stride::default(); 1 << STRIDE_WINDOW],
            single: Table::new(definition, Kind::Sequential),
        });
        let table = Rc::get_mut(&mut shared).expect("it is new");
        table.fill_strides(&short, 0, STRIDE_WINDOW, Stride::default());
        table.fill_pairs(&short);
        shared
    }

    fn fill_pairs(&mut self, codes: &ShortCodes) {
        /// Calls `fill` with each symbol that the indexes of `entries` tell, and with the entries that start so.
        fn by_symbol(codes: &ShortCodes, entries: &mut [Pair], mut fill: impl FnMut(Symbol, usize, &mut [Pair])) {
            let (length, mut at) = (entries.len().ilog2(), 0);
            while at < entries.len() {
                let Some(code) = code_in(codes, at, length) else { return };
                if let Some(free) = length.checked_sub(code.telling_bits()) {
                    fill(code.symbol(at >> free & 1 == 1), at, &mut entries[at..][..1 << free]);
                    at += 1 << free;
                } else {
                    at += 1;
                }
            }
        }
        by_symbol(codes, &mut self.pairs, |first, at, entries| {
            // A symbol by itself stands first too. Its place is written twice, and the second time counts.
            entries.fill(Pair {
                both: first,
                first_length: first.length,
                first_advance: first.advance,
                first_value: 0,
            });
            let free = PAIR_WINDOW.saturating_sub(first.length.into());
            if free == 0 || first.advance == END_OF_BLOCK {
                return;
            }
            for (bits, entries) in (at as i32 >> free..).zip(entries.chunks_exact_mut(1 << free)) {
                by_symbol(codes, entries, |second, _, entries| {
                    let bias = second.bias.wrapping_sub((bits << second.length) as i16);
                    let both =
                        Symbol { length: first.length + second.length, advance: first.advance + second.advance, bias };
                    let first_value = (bits as i16).wrapping_add(first.bias);
                    entries.fill(Pair { both, first_length: first.length, first_advance: first.advance, first_value });
                });
            }
        });
    }

    /// Fills the entries that start with the symbols of `so_far`, after which `free` bits of the window remain.
    fn fill_strides(&mut self, codes: &ShortCodes, first: usize, free: u32, so_far: Stride) {
        let mut rest = 0;
        while rest < 1 << free {
            let Some(next) = code_in(codes, rest, free) else {
                self.strides[first + rest] = so_far;
                rest += 1;
                continue;
            };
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
}

/// The tables that a thread has used last, with their definitions. Most encoders write the same few into every file.
struct Recent<T>(Vec<(Vec<u8>, Rc<T>)>);

impl<T> Recent<T> {
    const KEPT: usize = 6;

    fn find(&mut self, definition: &[u8], make: impl Fn(&[u8]) -> Rc<T>) -> Rc<T> {
        let known = match self.0.iter().position(|known| known.0 == definition) {
            Some(index) => self.0.remove(index),
            None => (definition.to_vec(), make(definition)),
        };
        self.0.insert(0, known);
        self.0.truncate(Self::KEPT);
        Rc::clone(&self.0[0].1)
    }
}

/// Every component's DC and AC table, in a baseline file.
pub(super) struct Tables(Vec<(Rc<Table>, Rc<AcTable>)>);

impl Tables {
    pub fn shared(bytes: &[u8], header: &Header) -> Self {
        type Both = (Recent<Table>, Recent<AcTable>);
        thread_local!(static RECENT: RefCell<Both> = const { RefCell::new((Recent(Vec::new()), Recent(Vec::new()))) });
        RECENT.with_borrow_mut(|(dc, ac)| {
            let tables = header.scans[0].parts.iter().map(|part| {
                let dc = dc.find(&bytes[part.dc.clone()], |definition| Table::new(definition, Kind::Sequential).into());
                (dc, ac.find(&bytes[part.ac.clone()], AcTable::new))
            });
            Self(tables.collect())
        })
    }

    pub fn of(&self, component: usize) -> (&Table, &AcTable) {
        (&self.0[component].0, &self.0[component].1)
    }
}
