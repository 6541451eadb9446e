//! A scan's data, and reading it bit by bit.

use super::header::ScanData;
use super::huffman::{Symbol, Table, WINDOW};

/// More than the longest block (64 symbols of 27 bits) and the reader's look-ahead.
pub(super) const PADDING: usize = 256;

/// A scan's data, ready to be read.
pub(super) struct Stream {
    /// Without its stuffed bytes and markers, then [`PADDING`].
    pub data: Vec<u8>,
    /// Where each restart interval ends in `data`. A scan without restarts is one interval.
    pub ends: Vec<usize>,
    pub interval_mcus: usize,
}

impl Stream {
    pub fn new(bytes: &[u8], scan: &ScanData) -> Self {
        let stuffed = &bytes[scan.span.clone()];
        let mut data = Vec::with_capacity(stuffed.len() + PADDING);
        let mut ends = Vec::new();
        let mut start = 0;
        for at in memchr::memchr_iter(0xFF, stuffed) {
            let restart = stuffed[at + 1] != 0;
            data.extend_from_slice(&stuffed[start..at + usize::from(!restart)]);
            if restart {
                ends.push(data.len());
            }
            start = at + 2;
        }
        data.extend_from_slice(&stuffed[start..]);
        ends.push(data.len());
        data.resize(data.len() + PADDING, 0);
        let interval_mcus = if scan.restart_interval == 0 { usize::MAX } else { scan.restart_interval };
        Self { data, ends, interval_mcus }
    }
}

/// The next bits of the stream, highest first.
#[derive(Clone, Copy, Default)]
pub(super) struct Bits {
    pub buffer: u64,
    /// Only the low 6 bits count: they say how many of the buffer's bits are accounted for.
    count: u32,
    pub next_byte: usize,
}

/// Tells the compiler to keep the path that calls it out of the way.
#[cold]
pub(super) fn rare() {}

impl Bits {
    /// An empty buffer, which will be filled from this byte.
    pub fn at(next_byte: usize) -> Self {
        Self { next_byte, ..Self::default() }
    }

    /// Leaves at least 56 bits in the buffer.
    ///
    /// # Safety
    /// `data` has 8 bytes from `next_byte`.
    #[inline(always)]
    pub unsafe fn refill(&mut self, data: &[u8]) {
        debug_assert!(self.next_byte + 8 <= data.len());
        // SAFETY: the caller's promise.
        let word = unsafe { data.as_ptr().add(self.next_byte).cast::<u64>().read_unaligned() };
        self.buffer |= u64::from_be(word).wrapping_shr(self.count);
        self.next_byte += (!self.count as usize >> 3) & 7;
        self.count |= 56;
    }

    /// [`refill`](Self::refill), unless the data has run out.
    #[inline(always)]
    pub fn fill(&mut self, data: &[u8]) -> Option<()> {
        // SAFETY: just checked.
        (self.next_byte + 8 <= data.len()).then(|| unsafe { self.refill(data) })
    }

    /// The next `length` bits, which may be none, as a number.
    #[inline(always)]
    pub fn peek(&self, length: u32) -> usize {
        (self.buffer >> 1 >> (63 - length)) as usize
    }

    #[inline(always)]
    pub fn consume(&mut self, length: u8) {
        self.buffer = self.buffer.wrapping_shl(length.into());
        self.count = self.count.wrapping_sub(length.into());
    }

    /// The value of a symbol that takes the next `length` bits.
    #[inline(always)]
    pub fn value(&self, length: u8, bias: i16) -> i16 {
        (self.buffer.wrapping_shr(length.wrapping_neg().into()) as i16).wrapping_add(bias)
    }

    /// The next symbol, if there is such a code.
    #[inline(always)]
    pub fn symbol(&self, table: &Table) -> Option<Symbol> {
        let symbol = table.symbols[self.peek(WINDOW)];
        if symbol.length != 0 {
            return Some(symbol);
        }
        rare();
        table.long_symbol(self.buffer)
    }

    /// Takes a symbol, and gives it with its value.
    #[inline(always)]
    pub fn take(&mut self, table: &Table) -> Option<(Symbol, i16)> {
        let symbol = self.symbol(table)?;
        let value = self.value(symbol.length, symbol.bias);
        self.consume(symbol.length);
        Some((symbol, value))
    }

    pub fn position(&self) -> usize {
        self.next_byte * 8 - (self.count & 63) as usize
    }
}
