//! Parquet has no type for a span of time. Arrow writes one as a bare int, and keeps its unit in a schema of its own,
//! which is a FlatBuffers message in the footer. Only that is read from it.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::file::metadata::FileMetaData;
use stoker_values::{Dtype, MAX_DEPTH};

// The numbers of fields and of a type, in Arrow's `Message.fbs` and `Schema.fbs`.
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_KIND: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const DURATION: u8 = 18;
const UNITS: [Dtype; 4] = [Dtype::SpanSeconds, Dtype::SpanMillis, Dtype::SpanMicros, Dtype::SpanNanos];

struct Message<'a>(&'a [u8]);

impl Message<'_> {
    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    /// Where the offset at `at` points.
    fn follow(&self, at: usize) -> Option<usize> {
        Some(at + u32::from_le_bytes(self.bytes(at)?) as usize)
    }

    /// Where a table keeps a field, unless that has its default value.
    fn field(&self, table: usize, number: usize) -> Option<usize> {
        let index = table.checked_add_signed(-(i32::from_le_bytes(self.bytes(table)?) as isize))?;
        let short = |at: usize| self.bytes(at).map(|bytes| usize::from(u16::from_le_bytes(bytes)));
        let slot = Some(4 + 2 * number).filter(|&slot| Some(slot) < short(index))?;
        Some(table + short(index + slot).filter(|&offset| offset > 0)?)
    }

    /// Adds the leaves under the list of fields at `list` to `found`, while that has no more than `most`.
    fn leaves(&self, list: usize, depth: usize, found: &mut Vec<Option<Dtype>>, most: usize) -> Option<()> {
        for index in 0..u32::from_le_bytes(self.bytes(list)?) as usize {
            let field = self.follow(list + 4 + 4 * index).filter(|_| found.len() < most)?;
            let children = self.field(field, FIELD_CHILDREN).and_then(|at| self.follow(at));
            match children.filter(|&children| self.bytes(children) != Some([0; 4])) {
                Some(children) => self.leaves(children, depth.checked_sub(1)?, found, most)?,
                None if self.bytes(self.field(field, FIELD_KIND)?)? == [DURATION] => {
                    let unit = self.field(self.follow(self.field(field, FIELD_TYPE)?)?, 0);
                    let unit = unit.map_or(Some(1), |at| self.bytes(at).map(u16::from_le_bytes))?;
                    found.push(Some(*UNITS.get(usize::from(unit))?));
                }
                None => found.push(None),
            }
        }
        Some(())
    }
}

/// For each leaf column, its type if it is a span of time. `None` unless an Arrow schema describes the columns.
pub fn of(file: &FileMetaData) -> Option<Vec<Option<Dtype>>> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == "ARROW:schema")?;
    let bytes = BASE64_STANDARD.decode(entry.value.as_ref()?).ok()?;
    // The message follows its length, and in all but the oldest files a marker.
    let message = Message(bytes.strip_prefix(&[0xFF; 4]).unwrap_or(&bytes).get(4..)?);
    let schema = message.follow(message.field(message.follow(0)?, MESSAGE_HEADER)?)?;
    let (mut found, count) = (Vec::new(), file.schema_descr().num_columns());
    message.leaves(message.follow(message.field(schema, SCHEMA_FIELDS)?)?, MAX_DEPTH, &mut found, count)?;
    (found.len() == count).then_some(found)
}
