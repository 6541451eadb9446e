//! Reads a scan's coefficients, or steps over them.

use std::ops::Range;

use super::header::{DAMAGED, Header, ZIGZAG};
use super::huffman::{Symbol, Table, Tables, WINDOW};
use super::idct::{BlockRow, PLACES};
use crate::codec::{Unusual, require};
use crate::multiversion;

/// More than the longest block (64 symbols of 27 bits) and the reader's look-ahead.
const PADDING: usize = 256;

/// Where a coefficient goes, by the position just after it. Past the block's end is a spare place, which takes the
/// zero that an end-of-block symbol stores.
const PLACE: [u8; 128] = {
    let mut place = [(PLACES - 1) as u8; 128];
    let mut k = 0;
    while k < 64 {
        place[k + 1] = ZIGZAG[k];
        k += 1;
    }
    place
};

/// How one block of each MCU is coded, and where it goes.
pub(super) struct BlockCoder<'a> {
    pub dc: &'a Table,
    pub ac: &'a Table,
    pub component: usize,
    /// Which [`BlockRow`] takes it.
    pub row: usize,
    /// That row's blocks in each MCU, and which of them this is.
    pub across: usize,
    pub offset: usize,
}

/// A component's blocks across and down in each MCU.
pub(super) fn sampling(header: &Header, component: usize) -> (usize, usize) {
    if component == 0 { header.sampling } else { (1, 1) }
}

/// For each block of an MCU.
pub(super) fn coders<'a>(header: &Header, tables: &'a Tables) -> Vec<BlockCoder<'a>> {
    let (mut coders, mut rows) = (Vec::new(), 0..);
    for component in 0..header.components.len() {
        let ((across, down), (dc, ac)) = (sampling(header, component), tables.of(component));
        for row in rows.by_ref().take(down) {
            coders.extend((0..across).map(|offset| BlockCoder { dc, ac, component, row, across, offset }));
        }
    }
    coders
}

/// The next bits of the stream, highest first.
#[derive(Clone, Copy, Default)]
struct Bits {
    buffer: u64,
    /// Only the low 6 bits count: they say how many of the buffer's bits are accounted for.
    count: u32,
    next_byte: usize,
}

/// Tells the compiler to keep the path that calls it out of the way.
#[cold]
fn rare() {}

impl Bits {
    /// Leaves at least 56 bits in the buffer.
    ///
    /// # Safety
    /// `data` has 8 bytes from `next_byte`.
    #[inline(always)]
    unsafe fn refill(&mut self, data: &[u8]) {
        debug_assert!(self.next_byte + 8 <= data.len());
        // SAFETY: the caller's promise.
        let word = unsafe { data.as_ptr().add(self.next_byte).cast::<u64>().read_unaligned() };
        self.buffer |= u64::from_be(word).wrapping_shr(self.count);
        self.next_byte += (!self.count as usize >> 3) & 7;
        self.count |= 56;
    }

    #[inline(always)]
    fn window(&self) -> usize {
        (self.buffer >> (64 - WINDOW)) as usize
    }

    #[inline(always)]
    fn consume(&mut self, length: u8) {
        self.buffer = self.buffer.wrapping_shl(length.into());
        self.count = self.count.wrapping_sub(length.into());
    }

    /// Takes a symbol, and gives it with its value.
    #[inline(always)]
    fn take(&mut self, table: &Table) -> Option<(Symbol, i16)> {
        let mut symbol = table.symbols[self.window()];
        if symbol.length == 0 {
            rare();
            symbol = table.long_symbol(self.buffer);
            if symbol.length == 0 {
                return None;
            }
        }
        let bits = self.buffer.wrapping_shr(symbol.length.wrapping_neg().into());
        self.consume(symbol.length);
        Some((symbol, (bits as i16).wrapping_add(symbol.bias)))
    }

    fn position(&self) -> usize {
        self.next_byte * 8 - (self.count & 63) as usize
    }
}

/// A scan's data, ready to be read.
pub(super) struct Stream {
    /// Without its stuffed bytes and markers, then [`PADDING`].
    data: Vec<u8>,
    /// Where each restart interval ends in `data`. A scan without restarts is one interval.
    ends: Vec<usize>,
    interval_mcus: usize,
}

impl Stream {
    pub fn new(bytes: &[u8], header: &Header) -> Self {
        let stuffed = &bytes[header.scan.clone()];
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
        let interval_mcus = if header.restart_interval == 0 { usize::MAX } else { header.restart_interval };
        Self { data, ends, interval_mcus }
    }

    /// Its start.
    pub fn scan(&self) -> Scan<'_> {
        let (bits, mcus_left) = (Bits::default(), self.interval_mcus);
        Scan { stream: self, data: &self.data, mcu: 0, interval: 0, mcus_left, bits, predictions: [0; 4] }
    }
}

/// A position as it is stored: the bit, and three DC predictions, little-endian.
pub(super) struct Mark(pub [u8; Self::BYTES]);

impl Mark {
    pub const BYTES: usize = 10;
}

/// A position in a scan.
#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    stream: &'a Stream,
    data: &'a [u8],
    mcu: usize,
    interval: usize,
    mcus_left: usize,
    bits: Bits,
    predictions: [i16; 4],
}

impl Scan<'_> {
    /// Goes on to `mcu`. `shortcut` is a mark that is not past it, with its own MCU.
    pub fn seek(&mut self, coders: &[BlockCoder], mcu: usize, shortcut: Option<(usize, Mark)>) -> Result<(), Unusual> {
        if let Some((marked, mark)) = shortcut.filter(|found| found.0 > self.mcu) {
            self.jump(marked, mark)?;
        }
        self.skip(coders, mcu - self.mcu)
    }

    /// `None` if the position is too far on to store.
    pub fn mark(&self) -> Option<Mark> {
        let [a, b, c, d] = u32::try_from(self.bits.position()).ok()?.to_le_bytes();
        let [[e, f], [g, h], [i, j], _] = self.predictions.map(i16::to_le_bytes);
        Some(Mark([a, b, c, d, e, f, g, h, i, j]))
    }

    fn jump(&mut self, mcu: usize, Mark([a, b, c, d, e, f, g, h, i, j]): Mark) -> Result<(), Unusual> {
        let (position, every) = (u32::from_le_bytes([a, b, c, d]) as usize, self.stream.interval_mcus);
        require(position / 8 + PADDING <= self.data.len(), DAMAGED)?;
        (self.mcu, self.interval, self.mcus_left) = (mcu, mcu / every, every - mcu % every);
        self.predictions = [[e, f], [g, h], [i, j], [0; 2]].map(i16::from_le_bytes);
        self.bits = Bits { next_byte: position / 8, ..Bits::default() };
        // SAFETY: just checked.
        unsafe { self.bits.refill(self.data) };
        self.bits.consume(position as u8 % 8);
        Ok(())
    }

    /// Steps over `mcus`, keeping only their effect on the DC predictions.
    fn skip(&mut self, coders: &[BlockCoder], mut mcus: usize) -> Result<(), Unusual> {
        while mcus >= self.mcus_left {
            (mcus, self.mcu) = (mcus - self.mcus_left, self.mcu + self.mcus_left);
            self.restart();
        }
        let complete = skip_mcus(self, coders, mcus);
        self.finish_run(complete, mcus)
    }

    /// Reads `mcus` into the start of `rows`, which hold zeros.
    pub fn read(&mut self, coders: &[BlockCoder], mcus: usize, rows: &mut [BlockRow]) -> Result<(), Unusual> {
        let mut done = 0;
        while done < mcus {
            if self.mcus_left == 0 {
                self.restart();
            }
            let run = self.mcus_left.min(mcus - done);
            let complete = read_mcus(self, coders, done..done + run, rows);
            self.finish_run(complete, run)?;
            done += run;
        }
        Ok(())
    }

    /// Reads `mcus` from each of two positions.
    pub fn read_both(
        scans: &mut [Self; 2],
        coders: &[BlockCoder],
        mcus: usize,
        rows: &mut [Vec<BlockRow>; 2],
    ) -> Result<(), Unusual> {
        if scans.iter().any(|scan| scan.mcus_left < mcus) {
            return scans.iter_mut().zip(rows).try_for_each(|(scan, rows)| scan.read(coders, mcus, rows));
        }
        let complete = read_pairs(scans, coders, mcus, rows);
        scans.iter_mut().try_for_each(|scan| scan.finish_run(complete, mcus))
    }

    fn restart(&mut self) {
        self.bits = Bits { next_byte: self.stream.ends[self.interval], ..Bits::default() };
        self.interval += 1;
        self.mcus_left = self.stream.interval_mcus;
        self.predictions = [0; 4];
    }

    fn finish_run(&mut self, complete: Option<()>, mcus: usize) -> Result<(), Unusual> {
        (self.mcus_left, self.mcu) = (self.mcus_left - mcus, self.mcu + mcus);
        require(complete.is_some() && self.bits.position() <= self.stream.ends[self.interval] * 8, DAMAGED)
    }

    /// Takes a block's DC coefficient, once sure that the data holds the longest possible block.
    #[inline(always)]
    fn start_block(&mut self, bits: &mut Bits, coder: &BlockCoder) -> Option<i16> {
        if bits.next_byte + PADDING - 16 > self.data.len() {
            return None;
        }
        // SAFETY: just checked.
        unsafe { bits.refill(self.data) };
        let prediction = &mut self.predictions[coder.component & 3];
        *prediction = prediction.wrapping_add(bits.take(coder.dc)?.1);
        Some(*prediction)
    }
}

multiversion! {
    fn skip_mcus(scan: &mut Scan, coders: &[BlockCoder], mcus: usize) -> Option<()> {
        #[inline(always)]
        fn step(bits: &mut Bits, table: &Table, position: usize) -> Option<usize> {
            let stride = table.strides[bits.window()];
            if position < stride.limit.into() {
                bits.consume(stride.length);
                Some(position + usize::from(stride.advance))
            } else {
                Some(position + usize::from(bits.take(table)?.0.advance))
            }
        }
        let mut bits = scan.bits;
        for _ in 0..mcus {
            for coder in coders {
                scan.start_block(&mut bits, coder)?;
                let mut position = 1;
                loop {
                    position = step(&mut bits, coder.ac, position)?;
                    if position >= 64 {
                        break;
                    }
                    // SAFETY: `start_block` checked for a whole block, and each step takes at least one coefficient.
                    unsafe { bits.refill(scan.data) };
                    position = step(&mut bits, coder.ac, position)?;
                    if position >= 64 {
                        break;
                    }
                }
            }
        }
        scan.bits = bits;
        Some(())
    }
}

/// Stores one coefficient, and gives the position after it.
#[inline(always)]
fn read_step(bits: &mut Bits, table: &Table, position: usize, block: &mut [i16; PLACES]) -> Option<usize> {
    let (symbol, value) = bits.take(table)?;
    let position = position + usize::from(symbol.advance);
    // SAFETY: a position below 64 advanced by at most 64, and every entry of `PLACE` is below `PLACES`.
    unsafe { *block.get_unchecked_mut(usize::from(*PLACE.get_unchecked(position))) = value };
    Some(position)
}

/// Reads what is left of a block.
///
/// # Safety
/// `start_block` has passed for this block of `data`.
#[inline(always)]
unsafe fn read_rest(
    bits: &mut Bits,
    data: &[u8],
    table: &Table,
    mut position: usize,
    block: &mut [i16; PLACES],
) -> Option<()> {
    while position < 64 {
        // SAFETY: `start_block` checked for a whole block, and each step takes at least one coefficient.
        unsafe { bits.refill(data) };
        position = read_step(bits, table, position, block)?;
        if position >= 64 {
            break;
        }
        position = read_step(bits, table, position, block)?;
    }
    // A value past the block's end: libjpeg-turbo would keep it as the last coefficient.
    (block[PLACES - 1] == 0).then_some(())
}

multiversion! {
    fn read_mcus(scan: &mut Scan, coders: &[BlockCoder], mcus: Range<usize>, rows: &mut [BlockRow]) -> Option<()> {
        let mut bits = scan.bits;
        for mcu in mcus {
            for coder in coders {
                let block = rows[coder.row].block(mcu * coder.across + coder.offset);
                block[0] = scan.start_block(&mut bits, coder)?;
                let position = read_step(&mut bits, coder.ac, 1, block)?;
                // SAFETY: the block has been started.
                unsafe { read_rest(&mut bits, scan.data, coder.ac, position, block)? };
            }
        }
        scan.bits = bits;
        Some(())
    }
}

// Each symbol has to wait for the one before, so the processor gets through two chains of them almost as fast as one.
multiversion! {
    fn read_pairs(scans: &mut [Scan; 2], coders: &[BlockCoder], mcus: usize, rows: &mut [Vec<BlockRow>; 2]) -> Option<()> {
        let ([upper, lower], [upper_rows, lower_rows]) = (scans, rows);
        assert!(std::ptr::eq(upper.data, lower.data));
        let (mut a, mut b, data) = (upper.bits, lower.bits, upper.data);
        for mcu in 0..mcus {
            for coder in coders {
                let (table, column) = (coder.ac, mcu * coder.across + coder.offset);
                let (first, second) = (upper_rows[coder.row].block(column), lower_rows[coder.row].block(column));
                (first[0], second[0]) = (upper.start_block(&mut a, coder)?, lower.start_block(&mut b, coder)?);
                let (mut i, mut j) = (1, 1);
                // SAFETY: `start_block` checked for a whole block, and each step takes at least one coefficient.
                unsafe {
                    loop {
                        (i, j) = (read_step(&mut a, table, i, first)?, read_step(&mut b, table, j, second)?);
                        if i | j >= 64 {
                            break;
                        }
                        a.refill(data);
                        b.refill(data);
                        (i, j) = (read_step(&mut a, table, i, first)?, read_step(&mut b, table, j, second)?);
                        if i | j >= 64 {
                            break;
                        }
                    }
                    read_rest(&mut a, data, table, i, first)?;
                    read_rest(&mut b, data, table, j, second)?;
                }
            }
        }
        (upper.bits, lower.bits) = (a, b);
        Some(())
    }
}
