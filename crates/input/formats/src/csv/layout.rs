//! Finds a table's delimiter and header from the start of its file.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;

use super::cell::{Decimal, Kind};
use super::header::Column;
use super::options::Options;
use super::quotes::Quotes;
use super::rows::Rows;
use crate::format::Position;
use crate::text::{self, BYTE_ORDER_MARK, SAMPLE_BYTES};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 20;

/// For a `line` that may or may not be the header.
fn hint(line: u64) -> String {
    format!(
        "if line {line} is the header, give skip={}; otherwise give the number of lines above the header as \
         skip=, and names= if there is no header",
        line - 1
    )
}

pub struct Layout {
    pub delimiter: u8,
    pub quotes: Quotes,
    pub names: Vec<Arc<str>>,
    /// The type of each column, and the decimal mark if that is float.
    pub kinds: Vec<(Kind, Decimal)>,
    pub has_header: bool,
    /// No row of data could equal the header, as when it has a word above a column of numbers.
    pub header_stands_out: bool,
    /// The empty columns to the left of the table.
    pub margin: usize,
    /// Where its rows start.
    pub start: Position,
}

struct Row {
    line: u64,
    cells: Vec<Vec<u8>>,
    /// A space follows a delimiter, as it does a comma in a sentence.
    is_prose: bool,
    end: Position,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn numbers(&self) -> usize {
        let is_number = |cell: &[u8]| {
            cell.iter().any(u8::is_ascii_digit) && cell.iter().all(|byte| b"0123456789.,+-".contains(byte))
        };
        self.cells.iter().filter(|cell| is_number(cell)).count()
    }

    /// As pandas names the columns of a bare array.
    fn counts_columns(&self) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty()).enumerate();
        self.filled() > 2 && filled.all(|(index, cell)| *cell == index.to_string().as_bytes())
    }

    fn is_followed_by_gap(&self, next: Option<&Self>) -> bool {
        next.is_some_and(|next| next.line > self.end.passed + 1)
    }
}

/// The sample as one delimiter splits it.
struct Reading {
    delimiter: u8,
    /// Those that are not blank.
    rows: Vec<Row>,
    header: usize,
    /// How many rows from the header on are as wide as it is.
    agreeing: usize,
}

impl Reading {
    fn new(sample: &[u8], start: Position, delimiter: u8, quoting: bool, may_have_title: bool) -> Self {
        let (mut reader, mut rows) =
            (Rows::new(&sample[start.offset as usize..], delimiter, quoting, start), Vec::new());
        while let (true, Ok(Some(line))) = (rows.len() < SAMPLE_ROWS, reader.advance()) {
            let is_cut = sample.len() == SAMPLE_BYTES && reader.position().offset == SAMPLE_BYTES as u64;
            if !reader.is_blank() && !is_cut {
                let cells = reader.cells().map(|cell| cell.trim_ascii().to_vec()).collect();
                let is_prose = reader.cells().skip(1).any(|cell| cell.starts_with(b" "));
                rows.push(Row { line, cells, is_prose, end: reader.position() });
            }
        }
        let header = if may_have_title { find_header(&rows) } else { 0 };
        let agreeing = rows.iter().skip(header).filter(|row| row.cells.len() == rows[header].cells.len()).count();
        Self { delimiter, rows, header, agreeing }
    }

    fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, |row| row.cells.len())
    }
}

/// The first row that has the table's usual width and is not a title.
fn find_header(rows: &[Row]) -> usize {
    let mut widths = BTreeMap::new();
    // Later rows weigh more, so that a short table outvotes a long title.
    rows.iter().enumerate().for_each(|(index, row)| *widths.entry(row.cells.len()).or_insert(0) += index + 1);
    let Some((&width, _)) = widths.iter().max_by_key(|&(_, votes)| votes) else { return 0 };
    let fullest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_header = |&index: &usize| {
        let (row, next) = (&rows[index], rows.get(index + 1));
        // A spreadsheet pads a title with empty cells. A header's one empty cell is pandas' index, on the left.
        let is_padded =
            row.filled() < fullest && row.cells.last().is_some_and(Vec::is_empty) && row.filled() <= 1.max(fullest / 2);
        let heads_a_header = (row.is_followed_by_gap(next) || row.cells[0].starts_with(b"#"))
            && next.is_some_and(|next| next.numbers() == 0 && next.filled() == fullest)
            && rows.get(index + 2).is_some_and(|row| row.numbers() > 0);
        row.cells.len() == width && !is_padded && !heads_a_header
    };
    let found = (0..rows.len().min(MOST_TITLE_ROWS + 1)).find(is_header).unwrap_or(0);
    // Rows that all end in a delimiter, or a header that does, differ in width by that alone.
    let above = rows[..found].last().filter(|above| !above.cells[0].starts_with(b"#"));
    found
        - usize::from(above.is_some_and(|above| {
            above.filled() == fullest && fullest > 1 && !above.is_followed_by_gap(rows.get(found))
        }))
}

fn choose(mut readings: Vec<Reading>) -> Result<Reading, Diagnostic> {
    let whole = readings.iter().map(|reading| reading.rows.len()).max().unwrap_or(0);
    // In a table of one column, some cells may happen to hold a delimiter.
    let is_table =
        |it: &Reading| it.width() > 1 && (it.header == 0 || 10 * it.agreeing >= 9 * (it.rows.len() - it.header));
    if !readings.iter().any(is_table) || whole == 0 {
        let mut single = readings.swap_remove(0);
        single.header = 0;
        return Ok(single);
    }
    readings.retain(is_table);
    let names_columns = |it: &Reading| it.rows[it.header].numbers() == 0;
    readings.sort_by_key(|it| std::cmp::Reverse((it.agreeing, names_columns(it))));
    match &readings[..] {
        [best, next, ..] if best.agreeing == next.agreeing && names_columns(best) == names_columns(next) => {
            Err(Diagnostic::new(format!(
                "the file reads as well with {:?} as with {:?} between its cells",
                char::from(best.delimiter),
                char::from(next.delimiter)
            ))
            .hint("give delimiter="))
        }
        _ => Ok(readings.swap_remove(0)),
    }
}

/// Passes the mark, the lines that the user skips, and Excel's `sep=;` line.
fn preamble(sample: &[u8], skip: u64) -> (Position, Option<u8>) {
    let mut start = Position { offset: if sample.starts_with(BYTE_ORDER_MARK) { 3 } else { 0 }, passed: 0 };
    let mut stated = None;
    while let rest @ [_, ..] = &sample[start.offset as usize..] {
        let length = rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len());
        match rest[..length] {
            [b's', b'e', b'p', b'=', delimiter] | [b'"', b's', b'e', b'p', b'=', delimiter, b'"']
                if start.passed == 0 =>
            {
                stated = Some(delimiter)
            }
            _ if start.passed < skip => {}
            _ => break,
        }
        let ending = if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        start = Position { offset: start.offset + rest.len().min(length + ending) as u64, passed: start.passed + 1 };
    }
    (start, stated)
}

impl Layout {
    /// `is_version_1` keeps to the rows that a loader state of that version counts.
    pub fn of(sample: &[u8], options: &Options, is_version_1: bool) -> Result<Self, Diagnostic> {
        let (start, stated) = preamble(sample, options.skip.unwrap_or(0));
        let may_have_title = options.skip.is_none() && options.names.is_none();
        let read = |delimiter, quoting| Reading::new(sample, start, delimiter, quoting, may_have_title);
        let quoting = options.quotes != Some(false);
        let mut reading = match options.delimiter.map(|it| it as u8).or(stated) {
            Some(delimiter) => read(delimiter, quoting),
            None => choose(DELIMITERS.map(|delimiter| read(delimiter, quoting)).into())?,
        };
        let quotes = match options.quotes {
            Some(false) => Quotes::AreText,
            None if !is_version_1 => {
                let table = reading.rows[..reading.header].last().map_or(start, |title| title.end);
                Quotes::of(sample, table, reading.delimiter)
            }
            _ => Quotes::Enclose,
        };
        if quoting && quotes == Quotes::AreText {
            reading = read(reading.delimiter, false);
        }
        let Reading { delimiter, rows, header, .. } = &reading;
        let mut layout = Self {
            delimiter: *delimiter,
            quotes,
            names: Vec::new(),
            kinds: Vec::new(),
            has_header: options.names.is_none(),
            header_stands_out: false,
            margin: 0,
            start,
        };
        if let Some(names) = &options.names {
            layout.names = names.iter().map(|name| name.as_str().into()).collect();
            return layout.typed(options, rows);
        }
        let Some(row) = rows.get(*header) else {
            let is_empty = sample.len() < SAMPLE_BYTES && !sample[start.offset as usize..].contains(&b'"');
            return if is_empty {
                Ok(layout)
            } else {
                Err(format!("no header ends within the first {} KiB", SAMPLE_BYTES >> 10).into())
            };
        };
        if may_have_title {
            reading.check_header(is_version_1)?;
        }
        let columns = Column::all(&rows[*header..].iter().map(|row| &row.cells[..]).collect::<Vec<_>>());
        layout.header_stands_out =
            columns.iter().any(Column::is_named) || options.types.iter().any(|(_, kind)| *kind != Kind::Str);
        // The names in types= have to be in the header, which settles it.
        let is_settled = !may_have_title || !options.types.is_empty() || layout.header_stands_out || is_version_1;
        if let Some(likeness) =
            columns.iter().filter(|_| !is_settled && !row.counts_columns()).find_map(Column::likeness)
        {
            return Err(Diagnostic::new(format!(
                "line {} looks like a row of data, and not like a header: {likeness}",
                row.line
            ))
            .hint(hint(row.line)));
        }
        let is_unused =
            |column: &usize| rows[*header..].iter().all(|row| row.cells.get(*column).is_none_or(Vec::is_empty));
        layout.margin = (0..row.cells.len()).take_while(is_unused).count();
        let end = row.cells.len() - (0..row.cells.len()).rev().take_while(is_unused).count();
        let names = row.cells[layout.margin..end].iter().map(|cell| text::checked(cell).map(Arc::from));
        layout.names = names
            .collect::<Result<_, _>>()
            .map_err(|reason| reason.context(format!("the header on line {}", row.line)))?;
        layout.start = row.end;
        layout.typed(options, &rows[header + 1..])
    }

    /// Checks the names, and adds the types. `rows` are the first of the data.
    fn typed(mut self, options: &Options, rows: &[Row]) -> Result<Self, Diagnostic> {
        let mut seen = HashSet::new();
        if let Some(name) = self.names.iter().find(|name| !seen.insert(*name)) {
            return Err(Diagnostic::new(format!("two columns are named {name:?}"))
                .hint("name them with names=, and pass the header with skip="));
        }
        let mut kinds = vec![Kind::Str; self.names.len()];
        for (name, kind) in options.types.iter().filter(|_| !self.names.is_empty()) {
            let missing = || format!("types= names {name:?}, and the columns are {:?}", self.names);
            kinds[self.names.iter().position(|it| **it == **name).ok_or_else(missing)?] = *kind;
        }
        let floats = |column: usize| {
            let rows = if kinds[column] == Kind::Float { rows } else { &[] };
            rows.iter().filter_map(move |row| row.cells.get(self.margin + column).map(Vec::as_slice))
        };
        // Spreadsheets write semicolons where the comma marks decimals.
        let usual = if self.delimiter == b';' { Decimal::Unknown } else { Decimal::Found('.') };
        let in_file = Decimal::shown_by((0..kinds.len()).flat_map(floats)).unwrap_or(usual);
        let given = options.decimal.or((self.delimiter == b',').then_some('.')).map(Decimal::Given);
        let decimal = |column| given.or_else(|| Decimal::shown_by(floats(column))).unwrap_or(in_file);
        self.kinds = kinds.iter().enumerate().map(|(column, &kind)| (kind, decimal(column))).collect();
        Ok(self)
    }
}

impl Reading {
    /// The first of the rows above the header, unless they can only be comments and a title.
    fn doubtful_title(&self) -> Option<&Row> {
        let (above, table) = self.rows.split_at(self.header);
        let (header, below) = (&table[0], &table[1..]);
        let title: Vec<_> = above.iter().filter(|row| !row.cells[0].starts_with(b"#")).collect();
        let fullest = title.iter().map(|row| row.filled()).max()?;
        let has_words = |row: &Row| row.cells.iter().any(|cell| cell.contains(&b' '));
        let is_set_apart = above[above.len() - 1].is_followed_by_gap(Some(header))
            && !below.windows(2).any(|pair| pair[0].is_followed_by_gap(Some(&pair[1])));
        let columns = Column::all(&table.iter().map(|row| &row.cells[..]).collect::<Vec<_>>());
        let is_named = columns.iter().any(Column::is_named) || header.counts_columns();
        let is_caption = title.len() == 1 && fullest == 1 && has_words(title[0]) && header.filled() > 2;
        // Rows that are no fuller than the title may be more of its kind, as when one row has a remark beside it.
        let is_fuller = 2 * below.iter().filter(|row| row.filled() > fullest).count() > below.len();
        let is_plain = (is_set_apart && (is_fuller || is_named))
            || (is_fuller && is_named && title.iter().all(|row| row.filled() == 1 || has_words(row)))
            || (is_fuller && is_caption && !header.is_prose);
        (!is_plain).then_some(title[0])
    }

    /// Refuses a header that may as well be a title or a row of data.
    fn check_header(&self, is_version_1: bool) -> Result<(), Diagnostic> {
        let (row, below) = (&self.rows[self.header], &self.rows[self.header + 1..]);
        // R leaves the column of row names out of its header, and the cells of a lone column may hold a semicolon.
        if let Some(above) = self.rows[..self.header].last().filter(|above| !above.is_followed_by_gap(Some(row)))
            && self.doubtful_title().is_none_or(|first| first.line == above.line)
            && above.cells.iter().all(|cell| !cell.is_empty() && !cell.contains(&b' '))
            && (above.cells.len() + 1 == row.cells.len() || (above.cells.len() == 1 && self.delimiter != b','))
            && below.first().is_some_and(|next| next.numbers() == row.numbers())
        {
            return Err(Diagnostic::new(format!(
                "line {} may be a title, or a header with fewer cells than the rows (split at {:?})",
                above.line,
                char::from(self.delimiter)
            ))
            .hint("give skip= to pass a title, delimiter= if that is not the one, or skip= and names="));
        }
        if let Some(first) = self.doubtful_title().filter(|_| !is_version_1) {
            return Err(Diagnostic::new(format!(
                "line {} may be a title or the header, since line {} has other cells than it (split at {:?})",
                first.line,
                row.line,
                char::from(self.delimiter),
            ))
            .hint(hint(first.line)));
        }
        let is_like_data = row.numbers() > 0 && below.first().is_some_and(|next| next.numbers() == row.numbers());
        if is_like_data && !row.counts_columns() {
            let line = row.line;
            return Err(Diagnostic::new(format!("line {line} looks like a row of data, and not like a header"))
                .hint(hint(line)));
        }
        let gaps = below.windows(2).filter(|pair| pair[0].is_followed_by_gap(Some(&pair[1]))).count();
        if row.cells.len() == 1 && row.is_followed_by_gap(below.first()) && gaps == 0 && below.len() > 1 {
            return Err(Diagnostic::new(format!("line {} may be a title or the header of the one column", row.line))
                .hint(hint(row.line)));
        }
        Ok(())
    }
}
