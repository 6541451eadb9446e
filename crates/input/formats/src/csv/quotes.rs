//! Tells the quotes that enclose cells, as in RFC 4180, from those that are part of the text.

use stoker_diagnostic::Diagnostic;

use super::rows::Rows;
use crate::format::Position;
use crate::text::{BYTE_ORDER_MARK, SAMPLE_BYTES};

/// For the `text` of a row whose quotes are amiss. With escaped ones, `quotes=False` would leave the escapes in the cells.
pub fn hint(text: &[u8]) -> &'static str {
    if memchr::memmem::find(text, b"\\\"").is_some() {
        "a backslash does not escape a quote here; write the file with its quotes doubled, as by Spark's \
         escape='\"' or R's qmethod=\"double\""
    } else {
        "give quotes=False if quotes are ordinary text in this file"
    }
}

/// What a file's quotes mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    Enclose,
    /// They seem to enclose cells, but files with this delimiter often have no quoting, and nothing proves it.
    MayEnclose,
    AreText,
}

/// The ways in which some rows use quotes.
#[derive(Default)]
struct Uses {
    enclosing: bool,
    /// Two stand for one inside a quoted cell.
    doubled: bool,
    /// One is inside a cell that is not quoted.
    bare: bool,
    /// A cell goes on after the quote that closes it.
    broken: bool,
}

impl Uses {
    fn add(&mut self, row: &[u8], delimiter: u8) {
        let row = row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row);
        let (mut quotes, mut is_inside) = (memchr::memchr_iter(b'"', row), false);
        while let Some(at) = quotes.next() {
            if !is_inside {
                is_inside = at == 0 || row[at - 1] == delimiter;
                self.bare |= !is_inside;
            } else if row.get(at + 1) == Some(&b'"') {
                self.doubled = true;
                quotes.next();
            } else {
                let mut rest = row[at + 1..].iter().take_while(|&&byte| byte != delimiter);
                let ends_cell = rest.all(|&byte| byte.is_ascii_whitespace() || byte == 0x1A);
                (is_inside, self.enclosing, self.broken) =
                    (false, self.enclosing | ends_cell, self.broken | !ends_cell);
            }
        }
    }
}

/// How many cells each line that is not blank would have if quotes were text.
fn widths(text: &[u8], delimiter: u8) -> impl Iterator<Item = usize> {
    let lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty());
    lines.map(move |line| 1 + memchr::memchr_iter(delimiter, line).count())
}

impl Quotes {
    /// Judges by the file's `sample`, whose table begins at `start`.
    pub fn of(sample: &[u8], start: Position, delimiter: u8) -> Self {
        let (mut table, is_whole) = (&sample[start.offset as usize..], sample.len() < SAMPLE_BYTES);
        if !b"\t|".contains(&delimiter) {
            return Self::Enclose;
        } else if !table.contains(&b'"') {
            return Self::MayEnclose;
        } else if !is_whole {
            table = &table[..memchr::memrchr2(b'\r', b'\n', table).unwrap_or(0)];
        }
        let (mut rows, mut uses, mut quotes_first_row) =
            (Rows::new(table, delimiter, true, start), Uses::default(), None);
        let never_closes = loop {
            match rows.advance() {
                Ok(Some(_)) => uses.add(rows.text(), delimiter),
                end => break end.is_err() && is_whole,
            }
            let is_one_line = widths(rows.text(), delimiter).count() == 1;
            quotes_first_row.get_or_insert(uses.enclosing && !uses.bare && !uses.broken && is_one_line);
        };
        let width = widths(table, delimiter).next();
        let lines_are_rows = widths(table, delimiter).all(|other| Some(other) == width);
        // R and Spark put a backslash before a quote inside quotes, so their files only look unquoted.
        let is_escaped = memchr::memmem::find(table, b"\\\"").is_some();
        let is_stray = uses.broken || never_closes || (uses.bare && !uses.doubled);
        if is_stray && lines_are_rows && !is_escaped && quotes_first_row != Some(true) {
            Self::AreText
        } else if uses.doubled && !is_stray {
            Self::Enclose
        } else {
            Self::MayEnclose
        }
    }

    /// Refuses the `text` of a row of `width` cells, if stray quotes may have changed it.
    pub fn check(self, text: &[u8], delimiter: u8, width: usize) -> Result<(), Diagnostic> {
        if self == Self::AreText || memchr::memchr(b'"', text).is_none() {
            return Ok(());
        }
        let mut uses = Uses::default();
        uses.add(text, delimiter);
        let lines = || widths(text, delimiter).count();
        if uses.broken {
            let span = if lines() > 1 { format!(", and the quotes join {} lines", lines()) } else { String::new() };
            Err(Diagnostic::new(format!("a cell goes on after its closing quote{span}")).hint(hint(text)))
        } else if self == Self::MayEnclose && lines() > 1 && widths(text, delimiter).all(|other| other == width) {
            Err(Diagnostic::new(format!(
                "quotes join {} lines into this row, and each is a whole row by itself",
                lines()
            ))
            .hint(format!("{}, or give quotes=True if they enclose cells", hint(text))))
        } else {
            Ok(())
        }
    }
}
