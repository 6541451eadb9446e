//! A text file with a sample on each line.

use std::io::{BufRead, Read};

use encoding_rs::Encoding;
use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File};
use stoker_values::Value;

use crate::format::{Format, MAX_RECORD_BYTES, Position, Record, Records, too_large};
use crate::input::Input;
use crate::text::{self, BYTE_ORDER_MARK};

/// Gives each line as text, without its ending.
pub struct Lines {
    encoding: Option<&'static Encoding>,
    keep_blank: bool,
}

impl Lines {
    /// With no `encoding`, a file is UTF-8 unless its byte-order mark says otherwise.
    pub fn new(encoding: Option<&str>, keep_blank: bool) -> Result<Self, Diagnostic> {
        Ok(Self { encoding: text::encoding(encoding)?, keep_blank })
    }
}

struct Reader {
    input: Input,
    line: Vec<u8>,
    passed: u64,
    ending: u8,
    keep_blank: bool,
}

impl Format for Lines {
    fn unit(&self) -> &'static str {
        "line"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        let (input, sample) = text::open(file, self.encoding)?;
        // Old Macs end lines with a carriage return alone.
        let body = sample.trim_ascii();
        let returns_only = !body.contains(&b'\n') && body.contains(&b'\r');
        let ending = if returns_only { b'\r' } else { b'\n' };
        let input = input.seek(file, position.offset)?;
        Ok(Box::new(Reader { input, line: Vec::new(), passed: position.passed, ending, keep_blank: self.keep_blank }))
    }
}

impl Records for Reader {
    fn next(&mut self) -> Result<Option<Record>, Error> {
        loop {
            self.line.clear();
            if (&mut self.input).take(MAX_RECORD_BYTES + 1).read_until(self.ending, &mut self.line)? == 0 {
                return Ok(None);
            }
            if self.line.len() as u64 > MAX_RECORD_BYTES {
                return Err(too_large("line"));
            }
            self.passed += 1;
            // Joining files leaves their marks at the starts of later lines.
            let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
            let text = text::checked(line).map(|line| line.trim_matches(['\n', '\r']));
            if self.keep_blank || !text.as_ref().is_ok_and(|text| matches!(text.trim_start(), "" | "\x1A")) {
                return Ok(Some(Record { number: self.passed, raw: text.map(|text| Value::Text(text.into())) }));
            }
        }
    }

    fn position(&self) -> Position {
        Position { offset: self.input.offset(), passed: self.passed }
    }
}
