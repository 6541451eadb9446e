//! Draws a mask from COCO's run-length encoding, which goes down each column in turn.

use std::ops::Range;

use stoker_kernels::image::{Image, Rect};

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties, single};
use crate::shape::Shape;

/// One channel of zeros and ones. It takes nothing from its input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunLengths {
    size: [usize; 2],
    /// The runs of ones, as positions in the encoding's order.
    ones: Vec<Range<usize>>,
}

/// Each character has five bits of a signed number, lowest first, and a bit that says whether more follow. From the
/// fourth on, a number is the difference from the last run of the same value.
fn lengths(text: &[u8]) -> Option<Vec<u32>> {
    let mut lengths = Vec::new();
    for number in text.split_inclusive(|character| character.wrapping_sub(b'0') < 32) {
        let (last, earlier) = number.split_last().filter(|(_, earlier)| earlier.len() < 6)?;
        let top = last.checked_sub(b'0').filter(|&bits| bits < 32)?;
        let add = |sum: i64, character: &u8| {
            (b'P'..=b'o').contains(character).then(|| sum * 32 + i64::from(character - b'P'))
        };
        let value = earlier.iter().rev().try_fold(i64::from(top ^ 16) - 16, add)?;
        let base = if lengths.len() > 2 { lengths[lengths.len() - 2] } else { 0 };
        lengths.push(u32::try_from(value + i64::from(base)).ok()?);
    }
    Some(lengths)
}

/// Takes the width and height, and the compressed counts. It refuses those that don't cover the mask exactly.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (size, text): ([u16; 2], _) = parse(arguments)?;
    let (size, mut ones, mut end) = (size.map(usize::from), Vec::new(), 0);
    for (index, length) in lengths(text)?.into_iter().enumerate() {
        let start = end;
        end += length as usize;
        ones.extend((index % 2 == 1 && length > 0).then_some(start..end));
    }
    (end == size[0] * size[1]).then(|| RunLengths { size, ones }.into())
}

impl Operator for RunLengths {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        single(inputs).map(|_| Shape::pixels(self.size[0], self.size[1], 1))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn needs(&self, _: Rect, _: &[Shape], _: usize) -> Rect {
        Rect::of_size(1, 1)
    }

    /// It marks where each column changes, and then carries the values down a row at a time.
    fn compute(&self, _: Image, call: &Call) -> Image {
        let (region, height) = (call.region, self.size[1]);
        let mut out = call.output.allocate(region);
        let plane = out.samples_mut();
        plane.fill(0);
        for run in &self.ones {
            for x in (run.start / height).max(region.x)..run.end.div_ceil(height).min(region.right()) {
                for at in [run.start, run.end] {
                    let y = at.saturating_sub(x * height).max(region.y);
                    if y < region.bottom() {
                        plane[(y - region.y) * region.width + x - region.x] ^= 1;
                    }
                }
            }
        }
        plane.chunks_exact_mut(region.width).reduce(|upper, row| {
            row.iter_mut().zip(upper).for_each(|(value, above)| *value ^= *above);
            row
        });
        out
    }
}
