//! Splits text into rows of cells, and keeps count of lines.

use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};
use stoker_storage::Error;

use crate::format::{MAX_RECORD_BYTES, Position, too_large};
use crate::text::BYTE_ORDER_MARK;

const MOST_CELLS: usize = 1 << 20;

pub struct Rows<R> {
    input: R,
    parser: csv_core::Reader,
    /// The row as the file has it.
    text: Vec<u8>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    /// Its `passed` counts line ends.
    position: Position,
}

impl<R: BufRead> Rows<R> {
    pub fn new(input: R, delimiter: u8, quoting: bool, position: Position) -> Self {
        let mut parser = ReaderBuilder::new().delimiter(delimiter).quoting(quoting).build();
        // Otherwise it would strip a byte-order mark from its first row alone, and a resumed read would differ.
        parser.read_record(b"\n", &mut [0], &mut [0]);
        Self { input, parser, text: Vec::new(), bytes: vec![0; 1024], ends: vec![0; 64], count: 0, position }
    }

    fn consume(&mut self, count: usize, previous: &mut u8) -> Result<(), Error> {
        for &byte in &self.input.fill_buf()?[..count] {
            self.position.passed += u64::from(byte == b'\r' || (byte == b'\n' && *previous != b'\r'));
            *previous = byte;
        }
        self.position.offset += count as u64;
        self.input.consume(count);
        Ok(())
    }

    /// Reads the next row that is not an empty line, and gives the line that it starts on.
    pub fn advance(&mut self) -> Result<Option<u64>, Error> {
        let mut previous = 0;
        loop {
            match self.input.fill_buf()? {
                [] | [0x1A] => return Ok(None),
                [b'\r' | b'\n', ..] => self.consume(1, &mut previous)?,
                _ => break,
            }
        }
        let (line, mut written) = (self.position.passed + 1, 0);
        self.count = 0;
        self.text.clear();
        loop {
            // At the end, a line end of our own finishes any row but one with an open quote.
            let input = self.input.fill_buf()?;
            let ended = input.is_empty();
            let (result, read, bytes, cells) = self.parser.read_record(
                if ended { b"\n" } else { input },
                &mut self.bytes[written..],
                &mut self.ends[self.count..],
            );
            let read = if ended { 0 } else { read };
            self.text.extend_from_slice(&input[..read]);
            self.consume(read, &mut previous)?;
            (written, self.count) = (written + bytes, self.count + cells);
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => break,
                ReadRecordResult::InputEmpty if ended => {
                    self.position.passed = line - 1;
                    return Err(
                        Error::bad("a quote opens in this row and never closes").hint(super::quotes::hint(&self.text))
                    );
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull if written as u64 >= MAX_RECORD_BYTES => return Err(too_large("row")),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull if self.count >= MOST_CELLS => {
                    return Err(Error::bad(format!("the row has over {MOST_CELLS} cells")));
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
            }
        }
        if previous == b'\r' && self.input.fill_buf()?.starts_with(b"\n") {
            self.consume(1, &mut previous)?;
        }
        Ok(Some(line))
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        // Joining files leaves their marks at the starts of later rows.
        let first = if self.bytes[..self.ends[0]].starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let start = move |cell: usize| cell.checked_sub(1).map_or(first, |it| self.ends[it]);
        (0..self.count).map(move |cell| &self.bytes[start(cell)..self.ends[cell]])
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(|cell| cell.trim_ascii().is_empty())
    }

    pub fn position(&self) -> Position {
        self.position
    }
}
