//! Reads the files of a data set as records: CSV, JSON Lines, lines of text, Parquet, TFRecord and WebDataset.
//!
//! # Terms
//!
//! - A [`Format`] is a way to keep many records in one file. Each has a module.
//! - A [`Record`] is one row, line or example as it was read. *Parsing* makes a sample of it.
//! - A [`Position`] lies between two records. Loader states hold positions, so what one means never changes.
//! - A [`Folder`](folder::Folder) is the other kind of source, in which each file is one sample.
//!
//! # Flow
//!
//! [`data_files`] leaves a writer's bookkeeping out of a listing, and [`Format::survey`] learns what must be the same
//! for all the files. [`Format::open`] undoes a file's compression, decodes any text to UTF-8, and gives its
//! [`Records`]. Reading is serial and does little, so that [`Format::parse`] can do the rest on many threads.
//!
//! A bad record carries its own diagnostic, and reading goes on. An error from [`Records::next`] ends the file.
//!
//! ```
//! use stoker_formats::jsonl::JsonLines;
//! use stoker_formats::{Format, Position};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("a.jsonl"), "7\n\nseven\n")?;
//! let file = stoker_storage::find([folder.path().as_os_str().as_encoded_bytes()])?.file(0);
//!
//! let format = JsonLines::new(None)?;
//! let mut records = format.open(&file, Position::default())?;
//! let first = records.next()?.expect("a line");
//! assert!(matches!(format.parse(first.raw?)?, stoker_values::Value::Int(7)));
//!
//! // Another reader goes on from the same position.
//! let second = format.open(&file, records.position())?.next()?.expect("a line");
//! assert_eq!(second.number, 3);
//! assert!(format.parse(second.raw?).is_err());
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod csv;
pub mod folder;
mod format;
mod input;
mod json;
pub mod jsonl;
mod leftovers;
pub mod lines;
pub mod parquet;
mod text;
pub mod tfrecord;
pub mod webdataset;

pub use format::{Format, MAX_RECORD_BYTES, Position, Record, Records, RowGroups};
pub use leftovers::data_files;
