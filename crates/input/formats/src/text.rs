//! Text files as people save them, read as UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File, Reader};

use crate::input::{Compression, Input};

/// How much of a file its encoding and layout are judged by.
pub const SAMPLE_BYTES: usize = 256 << 10;
pub const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// The encoding that a user named.
pub fn encoding(label: Option<&str>) -> Result<Option<&'static Encoding>, Diagnostic> {
    let find = |label: &str| {
        let label = label.to_ascii_lowercase();
        let plain = label.trim_end_matches("-sig").replace("mac_roman", "macintosh").replace("cp932", "sjis");
        let spellings =
            [plain.clone(), plain.replace('_', "-"), plain.replace(['-', '_'], ""), plain.replace("-16-", "-16")];
        let found = spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        found.ok_or_else(|| format!("encoding={label:?} is not known").into())
    };
    label.map(find).transpose()
}

fn detect(start: &[u8], named: Option<&'static Encoding>) -> Result<&'static Encoding, Error> {
    if start.starts_with(&[0xFF, 0xFE, 0, 0]) || start.starts_with(&[0, 0, 0xFE, 0xFF]) {
        return Err(Error::bad("the file is UTF-32; save it as UTF-8"));
    }
    if let Some(encoding) = Encoding::for_bom(start).map(|(encoding, _)| encoding).or(named) {
        return Ok(encoding);
    }
    // UTF-16 with no mark has a zero beside every Latin letter, digit and line end, and UTF-8 text has none.
    let zeros = |side: usize| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let pairs = start.as_chunks::<2>().0;
    let is_wide = |side: usize, newline: [u8; 2]| {
        let ends = pairs.iter().filter(|&&pair| pair == newline).count();
        let all_ends = pairs.iter().filter(|pair| pair[1 - side] == b'\n').count();
        zeros(side) > 4 * zeros(1 - side) && (4 * zeros(side) > pairs.len() || 2 * ends > all_ends)
    };
    Ok(if is_wide(1, *b"\n\0") {
        UTF_16LE
    } else if is_wide(0, *b"\0\n") {
        UTF_16BE
    } else {
        UTF_8
    })
}

/// Opens a file at its start, and gives a sample of it.
pub fn open(file: &File, named: Option<&'static Encoding>) -> Result<(Input, Vec<u8>), Error> {
    let mut input = Input::open(file, Compression::of)?;
    let encoding = detect(&input.peek(4096), named)?;
    if encoding != UTF_8 {
        let decoder = encoding.new_decoder_without_bom_handling();
        input = input.wrapped(|reader| {
            Box::new(Transcoder { reader: BufReader::new(reader), decoder: Some(decoder), ready: Default::default() })
        });
    }
    let sample = input.peek(SAMPLE_BYTES);
    Ok((input, sample))
}

/// The text of a line or cell.
pub fn checked(bytes: &[u8]) -> Result<&str, Diagnostic> {
    let text = str::from_utf8(bytes).map_err(|error| {
        Diagnostic::new(format!(
            "byte {:#04x} is not valid text, so the file is damaged or in another encoding",
            bytes[error.valid_up_to()]
        ))
        .hint("name the encoding, such as encoding=\"cp1252\" for a file from Excel on Windows")
    })?;
    match memchr::memchr(0, bytes) {
        Some(_) => Err("it has a zero byte, so the file is damaged or not text".into()),
        None => Ok(text),
    }
}

struct Transcoder {
    reader: BufReader<Reader>,
    decoder: Option<Decoder>,
    ready: io::Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let (true, Some(decoder)) = (self.ready.fill_buf()?.is_empty(), &mut self.decoder) {
            let (input, mut out) = (self.reader.fill_buf()?, vec![0; 32 << 10]);
            let last = input.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, &mut out, last);
            self.reader.consume(read);
            out.truncate(written);
            if matches!(result, DecoderResult::Malformed(..)) {
                // No UTF-8 has this byte, so only the record that holds it fails.
                out.push(0xFF);
            }
            self.ready = io::Cursor::new(out);
            self.decoder.take_if(|_| last);
        }
        self.ready.read(buffer)
    }
}
