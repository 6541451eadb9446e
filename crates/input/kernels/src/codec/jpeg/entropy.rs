//! Reads a baseline scan's coefficients, or steps over them.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::bits::{Bits, PADDING, Stream, rare};
use super::header::{DAMAGED, Header};
use super::huffman::{AcTable, PAIR_WINDOW, STRIDE_WINDOW, Table, Tables};
use super::idct::{Block, BlockRow};
use crate::codec::{Unusual, require};
use crate::multiversion;

/// How one block of each MCU is coded, and where it goes.
pub(super) struct BlockCoder<'a> {
    pub dc: &'a Table,
    pub ac: &'a AcTable,
    pub component: usize,
    /// Which [`BlockRow`] takes it.
    pub row: usize,
    /// That row's blocks in each MCU, and which of them this is.
    pub across: usize,
    pub offset: usize,
}

/// For each block of an MCU.
pub(super) fn coders<'a>(header: &Header, tables: &'a Tables) -> Vec<BlockCoder<'a>> {
    let (mut coders, mut rows) = (Vec::new(), 0..);
    for component in 0..header.components.len() {
        let ((across, down), (dc, ac)) = (header.sampling_of(component), tables.of(component));
        for row in rows.by_ref().take(down) {
            coders.extend((0..across).map(|offset| BlockCoder { dc, ac, component, row, across, offset }));
        }
    }
    coders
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

impl<'a> Scan<'a> {
    /// The start of `stream`.
    pub fn new(stream: &'a Stream) -> Self {
        let (bits, mcus_left) = (Bits::default(), stream.interval_mcus);
        Self { stream, data: &stream.data, mcu: 0, interval: 0, mcus_left, bits, predictions: [0; 4] }
    }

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
        self.bits = Bits::at(position / 8);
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

    fn restart(&mut self) {
        self.bits = Bits::at(self.stream.ends[self.interval]);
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
        fn step(bits: &mut Bits, table: &AcTable, position: usize) -> Option<usize> {
            let stride = table.strides[bits.peek(STRIDE_WINDOW)];
            if position < stride.limit.into() {
                bits.consume(stride.length);
                Some(position + usize::from(stride.advance))
            } else {
                Some(position + usize::from(bits.take(&table.single)?.0.advance))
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

/// Stores one or two coefficients after the `last`, and says whether the block goes on. Like libjpeg-turbo, it keeps a
/// value past the block's end as the last coefficient.
#[inline(always)]
fn read_step(bits: &mut Bits, table: &AcTable, last: &mut usize, block: &mut Block) -> Option<bool> {
    let pair = &table.pairs[bits.peek(PAIR_WINDOW)];
    let length = pair.both.length;
    if length == 0 {
        rare();
        let (symbol, value) = bits.take(&table.single)?;
        *last += usize::from(symbol.advance);
        block[63.min(*last)] = value;
        return Some(*last < 63);
    }
    let (first, second) = (*last + usize::from(pair.first_advance), *last + usize::from(pair.both.advance));
    let (first_value, value) = (pair.first_value, bits.value(length, pair.both.bias));
    if second < 63 {
        // SAFETY: the first is not past the second.
        unsafe { *block.get_unchecked_mut(first) = first_value };
        (block[second], *last) = (value, second);
        bits.consume(length);
        return Some(true);
    }
    // If the first symbol has ended the block, the second is really the next block's.
    let taken = select_unpredictable(first >= 63, pair.first_length, length);
    block[63.min(first)] = first_value;
    block[63] = select_unpredictable(taken == length, value, first_value);
    bits.consume(taken);
    Some(false)
}

multiversion! {
    fn read_mcus(scan: &mut Scan, coders: &[BlockCoder], mcus: Range<usize>, rows: &mut [BlockRow]) -> Option<()> {
        let (mut bits, data) = (scan.bits, scan.data);
        for mcu in mcus {
            for coder in coders {
                let (block, mut last) = (rows[coder.row].block(mcu * coder.across + coder.offset), 0);
                block[0] = scan.start_block(&mut bits, coder)?;
                while read_step(&mut bits, coder.ac, &mut last, block)? {
                    // SAFETY: `start_block` checked for a whole block, and each step takes at least one coefficient.
                    unsafe { bits.refill(data) };
                    if !read_step(&mut bits, coder.ac, &mut last, block)? {
                        break;
                    }
                }
            }
        }
        scan.bits = bits;
        Some(())
    }
}
