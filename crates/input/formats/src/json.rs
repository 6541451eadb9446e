//! JSON as Python's `json` module reads it: ints of any length, `NaN` and `Infinity`, and halves of surrogate pairs.
//! Of a key that an object repeats, the last value counts.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_values::{MAX_DEPTH, Value};

/// Python's own limit, since the cost of reading an int grows with the square of its length.
const MOST_DIGITS: usize = 4300;
/// Up to this many keys are compared with each other, and more are hashed.
const FEW_KEYS: usize = 16;

type Parsed<T> = Result<T, Cow<'static, str>>;

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

/// The one value that `text` holds.
pub fn parse(text: &str) -> Result<Value, Diagnostic> {
    let mut parser = Parser { text, at: 0 };
    let value = parser.value(MAX_DEPTH).and_then(|value| match parser.peek() {
        None => Ok(value),
        Some(_) => Err("more text follows the value".into()),
    });
    value.map_err(|reason| {
        let before = &text.as_bytes()[..parser.at.min(text.len())];
        let (lines, start) = (memchr::memchr_iter(b'\n', before).count(), memchr::memrchr(b'\n', before));
        let column = 1 + String::from_utf8_lossy(&before[start.map_or(0, |at| at + 1)..]).chars().count();
        let line = if lines == 0 { String::new() } else { format!("line {}, ", lines + 1) };
        format!("it is not JSON: {reason} at {line}column {column}").into()
    })
}

fn without_repeats(fields: Vec<(Arc<str>, Value)>) -> Vec<(Arc<str>, Value)> {
    let is_new = |index: usize| fields[..index].iter().all(|earlier| earlier.0 != fields[index].0);
    if fields.len() <= FEW_KEYS && (1..fields.len()).all(is_new) {
        return fields;
    }
    let (mut kept, mut places) = (Vec::with_capacity(fields.len()), HashMap::with_capacity(fields.len()));
    for field in fields {
        match *places.entry(Arc::clone(&field.0)).or_insert(kept.len()) {
            place if place == kept.len() => kept.push(field),
            place => kept[place] = field,
        }
    }
    kept
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Passes white space, and gives the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
        self.rest().first().copied()
    }

    /// Passes `word` if it comes next.
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.rest().starts_with(word.as_bytes());
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        let inner = || depth.checked_sub(1).ok_or_else(|| format!("it nests past the limit of {MAX_DEPTH} levels"));
        Ok(match self.peek() {
            Some(b'"') => match self.string()? {
                Ok(text) => Value::Text(text.into()),
                Err(bytes) => Value::text_with_surrogates(bytes),
            },
            Some(b'[') => Value::List(self.items(b']', inner()?, Self::value)?),
            Some(b'{') => Value::Map(without_repeats(self.items(b'}', inner()?, Self::field)?)),
            Some(b'-' | b'0'..=b'9') if !self.rest().starts_with(b"-I") => self.number()?,
            _ if self.take("null") => Value::Null,
            _ if self.take("true") => Value::Bool(true),
            _ if self.take("false") => Value::Bool(false),
            _ if self.take("NaN") => Value::Float(f64::NAN),
            _ if self.take("Infinity") => Value::Float(f64::INFINITY),
            _ if self.take("-Infinity") => Value::Float(f64::NEG_INFINITY),
            _ => return Err("expected a value".into()),
        })
    }

    /// From the bracket that opens them to `close`.
    fn items<T>(&mut self, close: u8, depth: usize, item: impl Fn(&mut Self, usize) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        self.at += 1;
        while self.peek() != Some(close) {
            if !items.is_empty() && !self.take(",") {
                return Err(format!("expected `,` or `{}`", char::from(close)).into());
            }
            items.push(item(self, depth)?);
        }
        self.at += 1;
        Ok(items)
    }

    fn field(&mut self, depth: usize) -> Parsed<(Arc<str>, Value)> {
        if self.peek() != Some(b'"') {
            return Err("expected a key in double quotes".into());
        }
        let key = self.string()?.map_err(|_| "a key has half of a surrogate pair")?;
        if self.peek() != Some(b':') {
            return Err("expected `:`".into());
        }
        self.at += 1;
        Ok((key.into(), self.value(depth)?))
    }

    fn digits(&mut self) -> Parsed<usize> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err("expected a digit".into()) } else { Ok(count) }
    }

    fn number(&mut self) -> Parsed<Value> {
        let start = self.at;
        self.take("-");
        let digits = if self.take("0") { 1 } else { self.digits()? };
        let whole = self.at;
        if self.take(".") {
            self.digits()?;
        }
        if self.take("e") || self.take("E") {
            let _ = self.take("+") || self.take("-");
            self.digits()?;
        }
        let text = &self.text[start..self.at];
        Ok(match digits {
            _ if self.at > whole => Value::Float(text.parse().expect("a number")),
            ..=18 => Value::Int(text.parse::<i64>().expect("a short number").into()),
            19..=MOST_DIGITS => Value::int_from_digits(text).expect("digits"),
            _ => return Err(format!("an int is past the limit of {MOST_DIGITS} digits").into()),
        })
    }

    /// The text, or its bytes if it has half of a surrogate pair, which no `str` of Rust's can hold.
    fn string(&mut self) -> Parsed<Result<Cow<'a, str>, Vec<u8>>> {
        let (mut bytes, mut has_half) = (Vec::new(), false);
        self.at += 1;
        loop {
            let length = match self.rest() {
                // Most scripts but Latin are written as one escape after another.
                [b'\\', ..] => 0,
                rest => memchr::memchr2(b'"', b'\\', rest).ok_or("a string never closes")?,
            };
            let plain = &self.text[self.at..][..length];
            // Without an early exit, this loop is vectorized.
            if plain.bytes().fold(false, |found, byte| found | (byte < b' ')) {
                self.at += plain.bytes().take_while(|&byte| byte >= b' ').count();
                return Err("a string has a control character".into());
            }
            self.at += length + 1;
            let is_last = self.text.as_bytes()[self.at - 1] == b'"';
            if is_last && bytes.is_empty() {
                return Ok(Ok(plain.into()));
            }
            bytes.extend_from_slice(plain.as_bytes());
            if is_last && has_half {
                return Ok(Err(bytes));
            } else if is_last {
                bytes.shrink_to_fit();
                // SAFETY: it is pieces of a `str` that were cut at ASCII characters, and whole encoded characters.
                return Ok(Ok(unsafe { String::from_utf8_unchecked(bytes) }.into()));
            }
            let code = self.escape()?;
            match char::from_u32(code) {
                Some(character) => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                None => {
                    bytes.extend([0xED, 0x80 | (code >> 6 & 0x3F) as u8, 0x80 | (code & 0x3F) as u8]);
                    has_half = true;
                }
            }
        }
    }

    /// The code point of the escape whose backslash has been passed.
    fn escape(&mut self) -> Parsed<u32> {
        let unit = |text: &[u8]| {
            let digits = text.strip_prefix(b"u")?.get(..4)?;
            digits.iter().try_fold(0, |code, &digit| Some(16 * code + char::from(digit).to_digit(16)?))
        };
        let rest = self.rest();
        let (code, length) = match rest.first() {
            Some(&byte @ (b'"' | b'\\' | b'/')) => (byte.into(), 1),
            Some(b'b') => (8, 1),
            Some(b't') => (9, 1),
            Some(b'n') => (10, 1),
            Some(b'f') => (12, 1),
            Some(b'r') => (13, 1),
            _ => match (unit(rest).ok_or("an escape is not valid")?, rest[5..].strip_prefix(b"\\").and_then(unit)) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    (0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00), 11)
                }
                (code, _) => (code, 5),
            },
        };
        self.at += length;
        Ok(code)
    }
}
