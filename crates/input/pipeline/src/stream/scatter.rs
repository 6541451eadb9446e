//! Reads the records of a file in another order, so that a window of them comes from all over a sorted file.
//!
//! A file's row groups are shuffled, and the first is entered at a random row. A source with too few files to read
//! several at a time is also cut into equal *lanes*, which are read in turn.

use std::collections::VecDeque;
use std::ops::Range;

use stoker_formats::{Position, Records, RowGroups};
use stoker_storage::Error;
use stoker_transforms::Random;

use super::records::INTERLEAVED_FILES;
use super::window;
use crate::source::Layout;

/// What the readers of all lanes should hold. A wide table therefore has fewer.
const READERS_BYTES: u64 = 512 << 20;

pub fn rows_in(file: &RowGroups) -> u64 {
    file.rows.iter().copied().fold(0, u64::saturating_add)
}

/// Whether one window holds these `files` so many `times` over. Their order then makes no difference.
pub fn fit<'a>(files: impl Iterator<Item = &'a RowGroups> + Clone, times: u64, buffer: Option<u64>) -> bool {
    let total =
        |figure: fn(&RowGroups) -> u64| files.clone().map(figure).fold(0, u64::saturating_add).saturating_mul(times);
    window::holds(buffer, total(rows_in), total(|file| file.value_bytes))
}

pub fn lanes(files: &[Layout]) -> u64 {
    let largest = files.iter().map(|file| file.groups.reader_bytes).max().unwrap_or(0);
    (READERS_BYTES / largest.max(1)).max(files.len() as u64).clamp(2, INTERLEAVED_FILES as u64)
}

/// What is left of `spans` after their first `rows`.
fn after(spans: impl IntoIterator<Item = Range<u64>>, mut rows: u64) -> impl Iterator<Item = Range<u64>> {
    spans.into_iter().filter_map(move |span| {
        let passed = rows.min(span.end - span.start);
        rows -= passed;
        Some(span.start + passed..span.end).filter(|rest| !rest.is_empty())
    })
}

/// The order in which a file's rows are read.
pub struct Route {
    spans: VecDeque<Range<u64>>,
    /// How many rows lie before the reader's next one.
    pub row: u64,
}

impl Route {
    /// For a reader at the start of its file. It begins after `passed` rows of the order that `seed` gives, or with
    /// none of the file's own.
    pub fn new(groups: &RowGroups, seed: Option<u64>, passed: u64) -> Self {
        let mut end = 0u64;
        let span = |&rows: &u64| {
            let start = end;
            end = end.saturating_add(rows);
            start..end
        };
        let mut spans: Vec<_> = groups.rows.iter().map(span).filter(|span| !span.is_empty()).collect();
        if let Some(mut random) = seed.filter(|_| !spans.is_empty()).map(Random::new) {
            random.shuffle(&mut spans);
            let Range { start, end } = spans[0];
            let entry = start + random.below((end - start) as usize) as u64;
            spans[0].start = entry;
            spans.push(start..entry);
        }
        Self { spans: after(spans, passed).collect(), row: 0 }
    }

    /// Brings `reader` to the next row, and says whether there is one. A file with `marks` is opened again.
    pub fn advance(
        &mut self,
        reader: &mut Box<dyn Records>,
        marks: &[(u64, Position)],
        open: impl FnOnce(Position) -> Result<Box<dyn Records>, Error>,
    ) -> Result<bool, Error> {
        let Some(row) = self.spans.front_mut().and_then(Iterator::next) else { return Ok(false) };
        if self.spans[0].is_empty() {
            self.spans.pop_front();
        }
        if row != self.row && marks.is_empty() {
            reader.seek(row);
        } else if row != self.row {
            let (before, position) = marks.iter().copied().rfind(|mark| mark.0 <= row).unwrap_or_default();
            *reader = open(position)?;
            (before..row).try_for_each(|_| reader.next().map(drop))?;
        }
        self.row = row + 1;
        Ok(true)
    }
}
