//! Tables of separated values, with a header.

mod cell;
mod header;
mod layout;
mod options;
mod quotes;
mod rows;

use std::sync::Arc;

use encoding_rs::Encoding;
use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File, Listing};
use stoker_values::Value;

use crate::format::{Format, Position, Record, Records};
use crate::input::Input;
use crate::parquet::partitions::Partitions;
use crate::{data_files, text};
pub use cell::Kind;
use layout::Layout;
pub use options::Options;
use quotes::Quotes;
use rows::Rows;

/// Gives each row as a map from the names of the columns.
pub struct Csv {
    options: Options,
    encoding: Option<&'static Encoding>,
    partitions: Partitions,
}

impl Csv {
    /// Checks the options.
    pub fn new(options: Options) -> Result<Self, Diagnostic> {
        if options.delimiter.is_some_and(|it| !it.is_ascii() || "\"\r\n".contains(it)) {
            return Err("delimiter= must be one ASCII character, and no quote or line end".into());
        }
        if options.decimal.is_some_and(|it| !".,".contains(it)) {
            return Err("decimal= must be \".\" or \",\"".into());
        }
        Ok(Self { encoding: text::encoding(options.encoding.as_deref())?, options, partitions: Partitions::default() })
    }
}

struct Reader {
    rows: Rows<Input>,
    layout: Layout,
    partitions: Vec<(Arc<str>, Value)>,
    is_version_1: bool,
}

impl Csv {
    fn reader(&self, file: &File, position: Position, is_version_1: bool) -> Result<Box<dyn Records>, Error> {
        let (input, sample) = text::open(file, self.encoding)?;
        // Zeros explain a layout that makes no sense better than a hint about its header does.
        let unclear = |reason| Error::Bad(text::refuse_zeros(&sample).err().unwrap_or(reason));
        let layout = Layout::of(&sample, &self.options, is_version_1).map_err(unclear)?;
        let start = if position == Position::default() { layout.start } else { position };
        let rows =
            Rows::new(input.seek(file, start.offset)?, layout.delimiter, layout.quotes != Quotes::AreText, start);
        let mut partitions = self.partitions.values(file);
        partitions.retain(|(key, _)| !is_version_1 && !layout.names.contains(key));
        Ok(Box::new(Reader { rows, layout, partitions, is_version_1 }))
    }
}

impl Format for Csv {
    fn unit(&self) -> &'static str {
        "line"
    }

    fn open(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        self.reader(file, position, false)
    }

    fn open_as_version_1(&self, file: &File, position: Position) -> Result<Box<dyn Records>, Error> {
        self.reader(file, position, true)
    }

    fn survey(&mut self, listing: &Listing) -> Result<String, Error> {
        self.partitions = Partitions::of(listing, &data_files(listing, self)?, &[]);
        Ok(String::new())
    }
}

impl Reader {
    fn sample(&self) -> Result<Value, Diagnostic> {
        if !self.is_version_1 {
            self.layout.quotes.check(self.rows.text(), self.layout.delimiter, self.rows.cells().count())?;
        }
        let (names, cells) = (&self.layout.names, || self.rows.cells().skip(self.layout.margin));
        let mut outside = self.rows.cells().take(self.layout.margin).chain(cells().skip(names.len()));
        if cells().count() < names.len() || outside.any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(Diagnostic::new(format!(
                "the row has {} cells, and the header has {} (split at {:?})",
                cells().count(),
                names.len(),
                char::from(self.layout.delimiter)
            ))
            .hint("quote cells that hold the delimiter, or give delimiter= or skip="));
        }
        let fields = names.iter().zip(&self.layout.kinds).zip(cells()).map(|((name, &(kind, decimal)), cell)| {
            let value = text::checked(cell).and_then(|cell| kind.convert(cell, decimal));
            Ok((Arc::clone(name), value.map_err(|reason| reason.context(format!("column {name:?}")))?))
        });
        fields.chain(self.partitions.iter().cloned().map(Ok)).collect::<Result<_, _>>().map(Value::Map)
    }

    /// Joining files, or printing pages, repeats the header.
    fn equals_header(&self) -> bool {
        // A byte-order mark hides the quotes of the cell that follows it.
        let cells = self.rows.cells().skip(self.layout.margin);
        let cells = cells.map(|cell| if let [b'"', name @ .., b'"'] = cell { name } else { cell });
        let names = self.layout.names.iter().map(|name| name.as_bytes());
        // With one column, a value that is also the column's name is no surprise.
        let is_telling = names.len() > 1 || (self.layout.header_stands_out && !self.is_version_1);
        self.layout.has_header && is_telling && cells.take(names.len()).map(<[u8]>::trim_ascii).eq(names)
    }

    /// A table of one column can't hold an empty cell but as `""`, so that is a row.
    fn is_empty(&self) -> bool {
        let is_quoted = || self.layout.names.len() == 1 && self.rows.text().starts_with(b"\"") && !self.is_version_1;
        self.rows.is_blank() && !is_quoted()
    }
}

impl Records for Reader {
    fn next(&mut self) -> Result<Option<Record>, Error> {
        while let Some(number) = self.rows.advance()? {
            if self.is_empty() {
                continue;
            } else if !self.equals_header() {
                return Ok(Some(Record { number, raw: self.sample() }));
            }
            // A byte-order mark starts a file, and so its header.
            if !(self.layout.header_stands_out
                || self.rows.text().starts_with(text::BYTE_ORDER_MARK)
                || self.is_version_1)
            {
                let reason = Diagnostic::new("the row equals the header, and may be data or the header again")
                    .hint("skip= and names= make it data; on_error=\"skip\" leaves it out, and counts it");
                return Ok(Some(Record { number, raw: Err(reason) }));
            }
        }
        Ok(None)
    }

    fn position(&self) -> Position {
        self.rows.position()
    }
}
