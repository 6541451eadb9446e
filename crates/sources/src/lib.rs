//! Record formats and their indexes.

pub mod csv;
pub mod folder;
mod input;
pub mod jsonl;
pub mod lines;
pub mod parquet;
mod text;
pub mod tfrecord;
pub mod webdataset;

use stoker_stores::{Error, File};
use stoker_value::Value;

/// The largest record or whole-file sample, after decompression.
pub const MAX_RECORD_BYTES: u64 = 256 << 20;

/// A place between two records of a file. It is part of a loader's state, so its meaning never changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    /// Bytes of the decompressed and decoded file; for Parquet, nothing.
    pub offset: u64,
    /// How many lines, rows or records lie before it.
    pub passed: u64,
}

/// One record as it was read.
pub struct Record {
    /// Its line, row or record number, from 1.
    pub number: u64,
    /// What [`Format::parse`] takes, or why this record alone is bad.
    pub raw: Result<Value, String>,
}

/// Reads one file.
pub trait Records: Send {
    /// The next record. After an error, nothing more can be read from this file.
    fn next(&mut self) -> Result<Option<Record>, Error>;
    /// Where the next record will be looked for.
    fn position(&self) -> Position;
}

/// A way to keep many records in a file. Reading is serial, so it does little, and leaves the rest to parsing.
pub trait Format: Send + Sync {
    /// What [`Record::number`] counts.
    fn unit(&self) -> &'static str;
    /// Reads from a position that an earlier reader gave, or from the default one.
    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error>;
    /// Makes a sample of a record.
    fn parse(&self, raw: Value) -> Result<Value, String> {
        Ok(raw)
    }
    /// How many records reading would give, if that is known without reading them.
    fn count(&self, _file: &File) -> Result<Option<u64>, Error> {
        Ok(None)
    }
}

fn too_large(what: &str) -> Error {
    Error::Bad(format!("the {what} is larger than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
}
