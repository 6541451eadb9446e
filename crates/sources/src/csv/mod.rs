//! Tables of separated values, with a header.

mod cell;
mod layout;
mod rows;

use std::sync::Arc;

use encoding_rs::Encoding;
use serde::Deserialize;
use stoker_stores::{Error, File};
use stoker_value::Value;

use crate::input::Input;
use crate::{Format, Position, Record, Records, text};
pub use cell::Kind;
use layout::Layout;
use rows::Rows;

/// What the user said of the files. The rest is found out from each.
#[derive(Debug, Default, Deserialize)]
#[allow(missing_docs)]
pub struct Options {
    pub delimiter: Option<char>,
    /// The lines above the header.
    pub skip: Option<u64>,
    /// For files with no header.
    pub names: Option<Vec<String>>,
    /// The columns that are not text.
    pub types: Vec<(String, Kind)>,
    pub decimal: Option<char>,
    pub encoding: Option<String>,
}

/// Gives each row as a map from the names of the columns.
pub struct Csv {
    options: Arc<Options>,
    encoding: Option<&'static Encoding>,
}

impl Csv {
    /// Checks the options.
    pub fn new(options: Options) -> Result<Self, String> {
        if options.delimiter.is_some_and(|it| !it.is_ascii() || "\"\r\n".contains(it)) {
            return Err("delimiter= must be one ASCII character, and no quote or line end".into());
        }
        if options.decimal.is_some_and(|it| !".,".contains(it)) {
            return Err("decimal= must be \".\" or \",\"".into());
        }
        Ok(Self { encoding: text::encoding(options.encoding.as_deref())?, options: Arc::new(options) })
    }
}

struct Reader {
    rows: Rows<Input>,
    layout: Layout,
    kinds: Vec<Kind>,
    decimal: Option<char>,
}

impl Format for Csv {
    fn unit(&self) -> &'static str {
        "line"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        let (input, sample) = text::open(file, self.encoding)?;
        let layout = Layout::of(&sample, &self.options).map_err(Error::Bad)?;
        let mut kinds = vec![Kind::Str; layout.names.len()];
        for (name, kind) in self.options.types.iter().filter(|_| !layout.names.is_empty()) {
            let column = layout.names.iter().position(|it| **it == **name);
            let missing = || Error::Bad(format!("types= names {name:?}, and the columns are {:?}", layout.names));
            kinds[column.ok_or_else(missing)?] = *kind;
        }
        let start = if position == Position::default() { layout.start } else { position };
        let rows = Rows::new(input.seek(file, start.offset)?, layout.delimiter, start);
        let decimal = self.options.decimal.or((layout.delimiter == b',').then_some('.'));
        Ok(Box::new(Reader { rows, layout, kinds, decimal }))
    }
}

impl Reader {
    fn sample(&self) -> Result<Value, String> {
        let (names, cells) = (&self.layout.names, || self.rows.cells().skip(self.layout.margin));
        let mut outside = self.rows.cells().take(self.layout.margin).chain(cells().skip(names.len()));
        if cells().count() < names.len() || outside.any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(format!(
                "the row has {} cells, and the header has {} (split at {:?})\n\
                 hint: quote cells that hold the delimiter, or give delimiter= or skip=",
                cells().count(),
                names.len(),
                char::from(self.layout.delimiter)
            ));
        }
        let fields = names.iter().zip(&self.kinds).zip(cells()).map(|((name, kind), cell)| {
            let value = text::checked(cell).and_then(|cell| kind.convert(cell, self.decimal));
            Ok((Arc::clone(name), value.map_err(|reason| format!("column {name:?}: {reason}"))?))
        });
        fields.collect::<Result<_, _>>().map(Value::Map)
    }

    /// Joining files, or printing pages, repeats the header.
    fn is_header(&self) -> bool {
        // A byte-order mark hides the quotes of the cell that follows it.
        let cells = self.rows.cells().skip(self.layout.margin);
        let cells = cells.map(|cell| if let [b'"', name @ .., b'"'] = cell { name } else { cell });
        let names = self.layout.names.iter().map(|name| name.as_bytes());
        self.layout.has_header && names.len() > 1 && cells.take(names.len()).map(<[u8]>::trim_ascii).eq(names)
    }
}

impl Records for Reader {
    fn next(&mut self) -> Result<Option<Record>, Error> {
        while let Some(number) = self.rows.advance()? {
            if !self.rows.is_blank() && !self.is_header() {
                return Ok(Some(Record { number, raw: self.sample() }));
            }
        }
        Ok(None)
    }

    fn position(&self) -> Position {
        self.rows.position()
    }
}
