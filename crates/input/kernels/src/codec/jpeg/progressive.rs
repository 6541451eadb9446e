//! Gathers a progressive file's coefficients from all its scans.
//!
//! A refining scan can be read only by knowing which coefficients are not zero yet. That is one word for each block, so
//! the blocks outside the region keep nothing more, and no scan is read below the region.

use super::bits::{Bits, Stream, rare};
use super::header::{DAMAGED, Header, ScanData};
use super::huffman::{END_OF_BLOCK, Kind, Table};
use super::idct::{Block, BlockRow};
use crate::codec::Unusual;
use crate::image::Rect;
use crate::multiversion;

/// One component's blocks.
pub(super) struct Plane {
    /// Those that are wanted.
    window: Rect,
    pub rows: Vec<BlockRow>,
    /// Takes the coefficients of the others.
    elsewhere: BlockRow,
    /// For each block down to the window's end, a bit for each coefficient that is not zero, in the file's order.
    nonzero: Vec<u64>,
}

impl Plane {
    #[inline(always)]
    fn block(&mut self, x: usize, y: usize) -> (&mut Block, bool) {
        let x = x.wrapping_sub(self.window.x);
        match self.rows.get_mut(y.wrapping_sub(self.window.y)).filter(|_| x < self.window.width) {
            Some(row) => (row.block(x), true),
            None => (self.elsewhere.block(0), false),
        }
    }
}

/// The blocks of a rectangle of `mcus`, for each channel.
pub(super) fn read(bytes: &[u8], header: &Header, mcus: Rect) -> Result<Vec<Plane>, Unusual> {
    let mut planes = Vec::from_iter((0..header.components.len()).map(|component| {
        let (across, down) = header.sampling_of(component);
        let window =
            Rect { x: mcus.x * across, y: mcus.y * down, width: mcus.width * across, height: mcus.height * down };
        let rows = (0..window.height).filter(|_| component < header.channels()).map(|_| BlockRow::new(window.width));
        let nonzero = vec![0; header.blocks_of(component).0 * window.bottom()];
        Plane { window, rows: rows.collect(), elsewhere: BlockRow::new(1), nonzero }
    }));
    for scan in header.scans.iter().filter(|scan| scan.parts[0].component < header.channels()) {
        let (stream, first) = (Stream::new(bytes, scan), &scan.parts[0]);
        let (across, down) = header.units_of(scan);
        let size = (
            across,
            down.min(if scan.parts.len() > 1 { mcus.bottom() } else { planes[first.component].window.bottom() }),
        );
        let read = if *scan.band.start() == 0 {
            read_dc(bytes, header, scan, &stream, size, &mut planes)
        } else {
            let table = Table::new(&bytes[first.ac.clone()], Kind::Progressive);
            read_ac(scan, &stream, &table, size, &mut planes[first.component])
        };
        read.ok_or(DAMAGED)?;
    }
    planes.truncate(header.channels());
    Ok(planes)
}

/// Counts a scan's units off in restart intervals.
struct Intervals<'a> {
    stream: &'a Stream,
    index: usize,
    units_left: usize,
}

impl<'a> Intervals<'a> {
    fn new(stream: &'a Stream) -> Self {
        Self { stream, index: 0, units_left: stream.interval_mcus }
    }

    /// Goes on to the next unit, and says whether it starts an interval. `None` if the last one's data ran out.
    #[inline(always)]
    fn advance(&mut self, bits: &mut Bits) -> Option<bool> {
        let restarts = self.units_left == 0;
        if restarts {
            self.check(*bits)?;
            *bits = Bits::at(self.stream.ends[self.index]);
            (self.index, self.units_left) = (self.index + 1, self.stream.interval_mcus);
        }
        self.units_left -= 1;
        Some(restarts)
    }

    #[inline(always)]
    fn check(&self, bits: Bits) -> Option<()> {
        (bits.position() <= self.stream.ends[self.index] * 8).then_some(())
    }
}

fn read_dc(
    bytes: &[u8],
    header: &Header,
    scan: &ScanData,
    stream: &Stream,
    (across, down): (usize, usize),
    planes: &mut [Plane],
) -> Option<()> {
    let parts = Vec::from_iter(scan.parts.iter().map(|part| {
        let table = (!scan.refines).then(|| Table::new(&bytes[part.dc.clone()], Kind::Sequential));
        (part.component, if scan.parts.len() > 1 { header.sampling_of(part.component) } else { (1, 1) }, table)
    }));
    let (mut bits, mut intervals, mut predictions) = (Bits::default(), Intervals::new(stream), [0i16; 3]);
    for y in 0..down {
        for x in 0..across {
            if intervals.advance(&mut bits)? {
                predictions = [0; 3];
            }
            for (&(component, (wide, tall), ref table), prediction) in parts.iter().zip(&mut predictions) {
                for index in 0..wide * tall {
                    bits.fill(&stream.data)?;
                    let (block, _) =
                        planes[component].block(x * wide + (index & (wide - 1)), y * tall + (index >> (wide - 1)));
                    if let Some(table) = table {
                        *prediction = prediction.wrapping_add(bits.take(table)?.1);
                        block[0] = *prediction << scan.bit;
                    } else {
                        block[0] |= (bits.peek(1) as i16) << scan.bit;
                        bits.consume(1);
                    }
                }
            }
        }
    }
    intervals.check(bits)
}

/// The `n`th lowest bit of `bits` from 0, or 0 if there are too few.
#[inline(always)]
fn nth_bit(mut bits: u64, n: u8, can_deposit: bool) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if can_deposit {
        // SAFETY: the caller has found BMI2.
        return unsafe { std::arch::x86_64::_pdep_u64(1 << (n & 63), bits) };
    }
    let _ = can_deposit;
    for _ in 0..n {
        bits &= bits.wrapping_sub(1);
    }
    bits & bits.wrapping_neg()
}

/// Appends the next `count` bits to `taken`. The buffer must have 24.
#[inline(always)]
fn take_bits(bits: &mut Bits, data: &[u8], mut count: u32, taken: &mut u64) -> Option<()> {
    while count > 24 {
        rare();
        *taken = *taken << 24 | bits.peek(24) as u64;
        bits.consume(24);
        bits.fill(data)?;
        count -= 24;
    }
    *taken = *taken << count | bits.peek(count) as u64;
    bits.consume(count as u8);
    Some(())
}

multiversion! {
    fn read_ac(scan: &ScanData, stream: &Stream, table: &Table, size: (usize, usize), plane: &mut Plane) -> Option<()> {
        let (data, bit, start, end) = (&stream.data[..], scan.bit, *scan.band.start(), *scan.band.end());
        let band = u64::MAX >> (63 - end) >> start << start;
        // The instruction is slow on some processors that lack AVX-512.
        let can_deposit = crate::cpu::avx512();
        let (mut bits, mut intervals, mut ended_blocks) = (Bits::default(), Intervals::new(stream), 0);
        let mut masks = std::mem::take(&mut plane.nonzero);
        for (y, row) in masks.chunks_exact_mut(size.0).take(size.1).enumerate() {
            for (x, nonzero) in row.iter_mut().enumerate() {
                if intervals.advance(&mut bits)? {
                    ended_blocks = 0;
                }
                let mut earlier = *nonzero & band;
                if ended_blocks > 0 && earlier == 0 {
                    ended_blocks -= 1;
                    continue;
                }
                let ((block, is_wanted), mut mask) = (plane.block(x, y), *nonzero);
                if !scan.refines {
                    let mut position = start;
                    while position <= end {
                        bits.fill(data)?;
                        let (symbol, value) = bits.take(table)?;
                        if symbol.advance == END_OF_BLOCK {
                            ended_blocks = value - 1;
                            break;
                        }
                        position += symbol.advance;
                        block[usize::from(position - 1) % 64] = value << bit;
                        mask |= u64::from(value != 0).wrapping_shl((position - 1).into());
                    }
                    *nonzero = (position <= end + 1).then_some(mask)?;
                    continue;
                }
                // Each coefficient that is passed over and is not zero has one more bit in the stream.
                let (mut ahead, mut corrections) = (band, 0);
                while ended_blocks == 0 && ahead != 0 {
                    bits.fill(data)?;
                    let (symbol, value) = bits.take(table)?;
                    if symbol.advance == END_OF_BLOCK {
                        ended_blocks = value;
                        break;
                    }
                    let target = nth_bit(ahead & !earlier, symbol.advance - 1, can_deposit);
                    if target == 0 || !(-1..=1).contains(&value) {
                        return None;
                    }
                    take_bits(&mut bits, data, (ahead & earlier & (target - 1)).count_ones(), &mut corrections)?;
                    ahead &= target.wrapping_neg() << 1;
                    block[target.trailing_zeros() as usize % 64] = value << bit;
                    mask |= target * u64::from(value != 0);
                }
                if ended_blocks > 0 {
                    bits.fill(data)?;
                    take_bits(&mut bits, data, (ahead & earlier).count_ones(), &mut corrections)?;
                    ended_blocks -= 1;
                }
                *nonzero = mask;
                corrections = if is_wanted { corrections.rotate_right(earlier.count_ones()) } else { 0 };
                while corrections != 0 {
                    let value = &mut block[earlier.trailing_zeros() as usize % 64];
                    *value += ((*value >> 15) | 1) * (((corrections >> 63) as i16) << bit);
                    (earlier, corrections) = (earlier & earlier.wrapping_sub(1), corrections << 1);
                }
            }
        }
        plane.nonzero = masks;
        intervals.check(bits)
    }
}
