//! TFRecord files: each record has a length and two checksums.

mod example;

use std::collections::BTreeSet;
use std::io::Read;

use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File, Listing};
use stoker_values::Value;

use crate::format::{Format, MAX_RECORD_BYTES, Position, Record, Records, too_large};
use crate::input::{Compression, Input};
use crate::leftovers::data_files;

/// How much of a source shows which of its features are lists. Another figure would change the types of some.
const SURVEY_RECORDS: u64 = 1000;
const SURVEY_BYTES: usize = 16 << 20;
const SURVEY_FILES: usize = 16;

/// Gives each `tf.train.Example` as a map, or each record as bytes.
#[derive(serde::Deserialize)]
pub struct TfRecord {
    /// Leave records as bytes.
    pub raw: bool,
    /// The features that are lists, however many values they have. [`Format::survey`] adds to them.
    pub lists: BTreeSet<String>,
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}

/// A length can look like the start of gzip, so its checksum decides.
fn compression(start: &[u8]) -> Result<Compression, Error> {
    match start {
        _ if start.len() == 12 && checksum(&start[..8]) == start[8..] => Ok(Compression::None),
        &[method, flags, ..] if method & 0x8F == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
            Ok(Compression::Zlib)
        }
        _ => Compression::of(start),
    }
}

struct Reader {
    input: Input,
    passed: u64,
}

/// What a source's first records have.
#[derive(Default)]
struct Survey {
    names: BTreeSet<String>,
    lists: BTreeSet<String>,
    records: u64,
    bytes: usize,
}

impl Survey {
    /// Whether the file ended before enough had been seen.
    fn add(&mut self, file: &mut dyn Records) -> Result<bool, Error> {
        while self.records < SURVEY_RECORDS && self.bytes < SURVEY_BYTES {
            let Some(record) = file.next()? else { return Ok(true) };
            self.records += 1;
            let Ok(Value::Bytes(bytes)) = record.raw else { continue };
            self.bytes += bytes.len();
            for (name, length) in example::lengths(bytes) {
                self.lists.extend((length != 1).then(|| name.clone()));
                self.names.insert(name);
            }
        }
        Ok(false)
    }
}

impl Format for TfRecord {
    fn unit(&self) -> &'static str {
        "record"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        Ok(Box::new(Reader {
            input: Input::open(file, compression)?.seek(file, position.offset)?,
            passed: position.passed,
        }))
    }

    /// A record does not say whether a feature with one value is a list, so the first ones decide for all.
    fn survey(&mut self, listing: &Listing) -> Result<String, Error> {
        if self.raw {
            return Ok(String::new());
        }
        let (files, mut first) = (data_files(listing, self)?, Survey::default());
        let mut read_all = files.len() <= SURVEY_FILES;
        for &index in files.iter().take(SURVEY_FILES) {
            let file = listing.file(index);
            match self.open(&file, Position::default()).and_then(|mut records| first.add(&mut *records)) {
                Ok(true) => {}
                Ok(false) => {
                    read_all = false;
                    break;
                }
                // Reading it names the damage, or skips it.
                Err(Error::Bad(_)) => read_all = false,
                Err(error) => return Err(error.context(file.name())),
            }
        }
        let unknown = self.lists.iter().find(|name| !first.names.contains(*name));
        if let Some(name) = unknown.filter(|_| read_all && first.records > 0) {
            return Err(Error::bad(format!("lists= names {name:?}, and the features are {:?}", first.names)));
        }
        self.lists.append(&mut first.lists);
        Ok(format!("lists {:?}", self.lists))
    }

    fn parse(&self, raw: Value) -> Result<Value, Diagnostic> {
        match raw {
            Value::Bytes(bytes) if !self.raw => example::parse(bytes, &self.lists),
            raw => Ok(raw),
        }
    }
}

impl Records for Reader {
    fn next(&mut self) -> Result<Option<Record>, Error> {
        if self.input.at_end()? {
            return Ok(None);
        }
        let (mut length, mut stored) = ([0; 8], [0; 4]);
        self.input.read_exact(&mut length)?;
        self.input.read_exact(&mut stored)?;
        if checksum(&length) != stored {
            let reason =
                if self.passed == 0 { "this is not a TFRecord file" } else { "the record's length is damaged" };
            return Err(Error::Bad(reason.into()));
        }
        if u64::from_le_bytes(length) > MAX_RECORD_BYTES {
            return Err(too_large("record"));
        }
        let bytes = self.input.bytes_of(u64::from_le_bytes(length))?;
        self.input.read_exact(&mut stored)?;
        self.passed += 1;
        let raw = if checksum(&bytes) == stored {
            Ok(Value::Bytes(bytes.into()))
        } else {
            Err("the record's checksum is wrong".into())
        };
        Ok(Some(Record { number: self.passed, raw }))
    }

    fn position(&self) -> Position {
        Position { offset: self.input.offset(), passed: self.passed }
    }
}
