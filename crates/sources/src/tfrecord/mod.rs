//! TFRecord files: each record has a length and two checksums.

mod example;

use std::io::Read;

use stoker_stores::{Error, File};
use stoker_value::Value;

use crate::input::{Compression, Input};
use crate::{Format, MAX_RECORD_BYTES, Position, Record, Records, too_large};

/// Gives each `tf.train.Example` as a map, or each record as bytes.
#[derive(serde::Deserialize)]
pub struct TfRecord {
    /// Leave records as bytes.
    pub raw: bool,
    /// The features that stay lists when they have one value.
    pub lists: Vec<String>,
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

    fn parse(&self, raw: Value) -> Result<Value, String> {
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
