//! JSON Lines.

use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File};
use stoker_values::Value;

use crate::format::{Format, Position, Records};
use crate::json;
use crate::lines::Lines;

/// Gives each line's JSON value.
pub struct JsonLines(Lines);

impl JsonLines {
    /// With no `encoding`, a file is UTF-8 unless its byte-order mark says otherwise.
    pub fn new(encoding: Option<&str>) -> Result<Self, Diagnostic> {
        Lines::new(encoding, false).map(Self)
    }
}

impl Format for JsonLines {
    fn unit(&self) -> &'static str {
        "line"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        self.0.open(file, position)
    }

    fn parse(&self, raw: Value) -> Result<Value, Diagnostic> {
        let Value::Text(line) = raw else { unreachable!("lines are text") };
        json::parse(&line).map_err(|reason| {
            let opens = matches!(line.trim(), "[" | "{") || line.trim_end().ends_with("},");
            if opens {
                reason.hint("JSON Lines has one whole value on each line, and no array around them")
            } else {
                reason
            }
        })
    }
}
