//! Text files as people save them, read as UTF-8.

use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::{DecodingReader, MalformedError};
use stoker_diagnostic::Diagnostic;
use stoker_storage::{Error, File, Reader};

use crate::input::{Compression, Input};

/// How much of a file its layout is judged by.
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

/// Opens a file at its start, and gives a sample of it. A byte-order mark counts for more than the `named` encoding.
pub fn open(file: &File, named: Option<&'static Encoding>) -> Result<(Input, Vec<u8>), Error> {
    let mut input = Input::open(file, Compression::of)?;
    let start = input.peek(4);
    if matches!(start[..], [0xFF, 0xFE, 0, 0] | [0, 0, 0xFE, 0xFF]) {
        return Err(Error::bad(Diagnostic::new("the file is UTF-32").hint("save it as UTF-8")));
    }
    let encoding = Encoding::for_bom(&start).map(|(encoding, _)| encoding).or(named).unwrap_or(UTF_8);
    if encoding != UTF_8 {
        let decoder = encoding.new_decoder_without_bom_handling();
        input = input.wrapped(|reader| Box::new(MarkingDamage(DecodingReader::new(BufReader::new(reader), decoder))));
    }
    let sample = input.peek(SAMPLE_BYTES);
    Ok((input, sample))
}

/// No text has a zero byte.
pub fn refuse_zeros(bytes: &[u8]) -> Result<(), Diagnostic> {
    if memchr::memchr(0, bytes).is_some() {
        let hint = "for UTF-16 with no byte-order mark, give encoding=\"utf-16-le\" or encoding=\"utf-16-be\"";
        return Err(Diagnostic::new("it has a zero byte, so the file is damaged or not text").hint(hint));
    }
    Ok(())
}

/// The text of a line or cell.
pub fn checked(bytes: &[u8]) -> Result<&str, Diagnostic> {
    refuse_zeros(bytes)?;
    str::from_utf8(bytes).map_err(|error| {
        Diagnostic::new(format!(
            "byte {:#04x} is not valid text, so the file is damaged or in another encoding",
            bytes[error.valid_up_to()]
        ))
        .hint("name the encoding, such as encoding=\"cp1252\" for a file from Excel on Windows")
    })
}

/// Gives a byte that no UTF-8 has for each sequence that can't be decoded, so that only the record that holds it fails.
struct MarkingDamage(DecodingReader<BufReader<Reader>>);

impl Read for MarkingDamage {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if MalformedError::wrapped_in(&error).is_some() => [0xFF].as_slice().read(buffer),
            result => result,
        }
    }
}
