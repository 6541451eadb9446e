//! Parquet files, a row at a time.

mod chunks;
mod fields;

use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::{ReaderIter, TreeBuilder};
use parquet::schema::types::{SchemaDescriptor, Type};
use stoker_stores::{Error, File};
use stoker_value::{Value, guard};

use crate::{Format, MAX_RECORD_BYTES, Position, Record, Records, too_large};
use chunks::Chunks;

/// Gives each row as a map from the names of the columns.
#[derive(serde::Deserialize)]
pub struct Parquet {
    /// The columns to read; all by default.
    pub columns: Option<Vec<String>>,
}

struct Reader {
    chunks: Chunks,
    file: SerializedFileReader<Chunks>,
    schema: Arc<SchemaDescriptor>,
    names: Vec<Arc<str>>,
    rows: Option<ReaderIter>,
    next_group: usize,
    /// The rows of the next groups that lie before the position.
    to_skip: u64,
    passed: u64,
}

/// The library panics on some damaged files, and turns the errors of a store into text.
fn attempt<T>(chunks: &Chunks, work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Error> {
    let result = guard(work).and_then(|result| result.map_err(|error| error.to_string()));
    result.map_err(|reason| chunks.take_error().unwrap_or(Error::Bad(reason)))
}

impl Parquet {
    fn reader(&self, file: &File, passed: u64) -> Result<Reader, Error> {
        let chunks = Chunks::new(file)?;
        let file = attempt(&chunks, || SerializedFileReader::new(chunks.clone()))?;
        let mut fields = file.metadata().file_metadata().schema().get_fields().to_vec();
        if let Some(columns) = &self.columns {
            let find = |column: &String| {
                let names = || fields.iter().map(|field| field.name()).collect::<Vec<_>>();
                let missing = || Error::Bad(format!("columns= names {column:?}, and the columns are {:?}", names()));
                fields.iter().find(|field| field.name() == column).cloned().ok_or_else(missing)
            };
            fields = columns.iter().map(find).collect::<Result<_, _>>()?;
        }
        let names = fields.iter().map(|field| field.name().into()).collect();
        let root = || Type::group_type_builder("schema").with_fields(fields).build();
        let schema = attempt(&chunks, || Ok(Arc::new(SchemaDescriptor::new(Arc::new(root()?)))))?;
        Ok(Reader { chunks, file, schema, names, rows: None, next_group: 0, to_skip: passed, passed })
    }
}

impl Format for Parquet {
    fn unit(&self) -> &'static str {
        "row"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        Ok(Box::new(self.reader(file, position.passed)?))
    }

    fn count(&self, file: &File) -> Result<Option<u64>, Error> {
        let groups = self.reader(file, 0)?.file.metadata().row_groups().to_vec();
        Ok(Some(groups.iter().map(|group| group.num_rows().max(0) as u64).fold(0, u64::saturating_add)))
    }
}

impl Reader {
    fn next_row(&mut self) -> Result<Option<parquet::record::Row>, ParquetError> {
        loop {
            if let Some(row) = self.rows.as_mut().and_then(Iterator::next).transpose()? {
                match self.to_skip.checked_sub(1) {
                    Some(fewer) => self.to_skip = fewer,
                    None => return Ok(Some(row)),
                }
                continue;
            }
            let Some(group) = self.file.metadata().row_groups().get(self.next_group) else { return Ok(None) };
            self.next_group += 1;
            if let Some(fewer) = self.to_skip.checked_sub(group.num_rows().max(0) as u64) {
                self.to_skip = fewer;
                continue;
            }
            let wanted =
                group.columns().iter().filter(|it| self.names.iter().any(|name| **name == it.column_path().parts()[0]));
            self.chunks.expect(wanted.map(|column| column.byte_range()));
            let group = self.file.get_row_group(self.next_group - 1)?;
            self.rows = Some(TreeBuilder::new().with_batch_size(64).as_iter(Arc::clone(&self.schema), &*group)?);
        }
    }
}

impl Records for Reader {
    fn next(&mut self) -> Result<Option<Record>, Error> {
        let Some(row) = attempt(&self.chunks.clone(), || self.next_row())? else { return Ok(None) };
        self.passed += 1;
        let values = row.into_columns().into_iter().map(|(_, field)| fields::value_of(&field));
        let raw =
            values.zip(&self.names).map(|(value, name)| Ok((Arc::clone(name), value?))).collect::<Result<_, String>>();
        let fits =
            |row: Value| if row.size() as u64 > MAX_RECORD_BYTES { Err(too_large("row").to_string()) } else { Ok(row) };
        Ok(Some(Record { number: self.passed, raw: raw.map(Value::Map).and_then(fits) }))
    }

    fn position(&self) -> Position {
        Position { offset: 0, passed: self.passed }
    }
}
