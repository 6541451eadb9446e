//! Values as bytes, for worker processes and the disk cache: a tag, then little-endian words and contents.
//!
//! Arrays are read straight into their final memory, which a general serializer would not do.

use std::io::{self, Read, Write};
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use twox_hash::XxHash3_128;

use crate::array::{Array, Dtype, Flavor};
use crate::value::{MAX_DEPTH, Object, Value};

/// Part of every key of the disk cache. Any change to the encoding raises it, as does one to what a source
/// or a decoder gives.
pub const VERSION: u64 = 2;
const MOST_AXES: u64 = 64;
/// The most that is set aside for a stated length before its contents have arrived.
const TRUSTED_BYTES: u64 = 16 << 20;

fn invalid(reason: impl Into<Diagnostic>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{:#}", reason.into()))
}

/// Writes a number.
pub fn put_word(out: &mut impl Write, word: u64) -> io::Result<()> {
    out.write_all(&word.to_le_bytes())
}

/// Reads a number.
pub fn get_word(input: &mut impl Read) -> io::Result<u64> {
    get_fixed(input).map(u64::from_le_bytes)
}

/// Writes bytes after their length.
pub fn put_bytes(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    put_word(out, bytes.len() as u64)?;
    out.write_all(bytes)
}

fn get_fixed<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn get_bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = get_word(input)?;
    let mut bytes = Vec::with_capacity(length.min(TRUSTED_BYTES) as usize);
    let read = input.take(length).read_to_end(&mut bytes)?;
    if read as u64 == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Reads text that [`put_bytes`] wrote.
pub fn get_text(input: &mut impl Read) -> io::Result<String> {
    String::from_utf8(get_bytes(input)?).map_err(|_| invalid("text that is not UTF-8"))
}

/// Writes a value. Deferred arrays are computed on the way.
pub fn put(out: &mut impl Write, value: &Value) -> io::Result<()> {
    match value {
        Value::Null => out.write_all(&[0]),
        Value::Bool(flag) => out.write_all(&[1, u8::from(*flag)]),
        Value::Int(int) => out.write_all(&[2]).and_then(|()| out.write_all(&int.to_le_bytes())),
        Value::Float(float) => out.write_all(&[3]).and_then(|()| put_word(out, float.to_bits())),
        Value::Text(text) => out.write_all(&[4]).and_then(|()| put_bytes(out, text.as_bytes())),
        Value::Bytes(bytes) => out.write_all(&[5]).and_then(|()| put_bytes(out, bytes)),
        Value::Array(array) => put_array(out, array),
        Value::Deferred(_) => put_array(out, &value.to_array().map_err(invalid)?),
        Value::List(items) | Value::Tuple(items) => {
            out.write_all(&[if matches!(value, Value::List(_)) { 7 } else { 8 }])?;
            put_word(out, items.len() as u64)?;
            items.iter().try_for_each(|item| put(out, item))
        }
        Value::Map(fields) => {
            out.write_all(&[9])?;
            put_word(out, fields.len() as u64)?;
            fields.iter().try_for_each(|(key, item)| put_bytes(out, key.as_bytes()).and_then(|()| put(out, item)))
        }
        Value::Object(object) => {
            out.write_all(&[10, u8::from(object.plain.is_some())])?;
            put_bytes(out, &object.pickle)?;
            object.plain.iter().try_for_each(|plain| put(out, plain))
        }
    }
}

fn put_array(out: &mut impl Write, array: &Array) -> io::Result<()> {
    let (flavor, rate) = match array.flavor {
        Flavor::Plain => (0, 0),
        Flavor::Scalar => (1, 0),
        Flavor::Torch => (2, 0),
        Flavor::Pillow => (3, 0),
        Flavor::Waveform(rate) => (4, rate),
        Flavor::TorchWaveform(rate) => (5, rate),
    };
    out.write_all(&[6, array.dtype() as u8, flavor, array.shape().len() as u8])?;
    out.write_all(&u32::to_le_bytes(rate))?;
    array.shape().iter().try_for_each(|&length| put_word(out, length as u64))?;
    out.write_all(array.bytes())
}

/// Reads a value.
pub fn get(input: &mut impl Read) -> io::Result<Value> {
    // Steps such as zip and batch wrap a value that may be at the limit already.
    get_within(input, 2 * MAX_DEPTH)
}

fn get_within(input: &mut impl Read, depth: usize) -> io::Result<Value> {
    let depth = depth.checked_sub(1).ok_or_else(|| invalid("containers that nest too deeply"))?;
    Ok(match get_fixed(input)? {
        [0] => Value::Null,
        [1] => Value::Bool(get_fixed(input)? != [0]),
        [2] => Value::Int(i128::from_le_bytes(get_fixed(input)?)),
        [3] => Value::Float(f64::from_bits(get_word(input)?)),
        [4] => Value::Text(get_text(input)?),
        [5] => Value::Bytes(get_bytes(input)?.into()),
        [6] => Value::Array(get_array(input)?),
        [tag @ (7 | 8)] => {
            let items = (0..get_word(input)?).map(|_| get_within(input, depth)).collect::<io::Result<_>>()?;
            if tag == 7 { Value::List(items) } else { Value::Tuple(items) }
        }
        [9] => {
            let fields = (0..get_word(input)?).map(|_| Ok((get_text(input)?.into(), get_within(input, depth)?)));
            Value::Map(fields.collect::<io::Result<_>>()?)
        }
        [10] => {
            let has_plain = get_fixed(input)? != [0];
            let pickle = get_bytes(input)?.into();
            Value::Object(Arc::new(Object { pickle, plain: has_plain.then(|| get_within(input, depth)).transpose()? }))
        }
        [tag] => return Err(invalid(format!("the unknown tag {tag}"))),
    })
}

fn get_array(input: &mut impl Read) -> io::Result<Array> {
    let [dtype, flavor, axes] = get_fixed(input)?;
    let rate = u32::from_le_bytes(get_fixed(input)?);
    let flavors = [
        Flavor::Plain,
        Flavor::Scalar,
        Flavor::Torch,
        Flavor::Pillow,
        Flavor::Waveform(rate),
        Flavor::TorchWaveform(rate),
    ];
    let (Some(dtype), Some(&flavor), ..=MOST_AXES) =
        (Dtype::from_index(dtype), flavors.get(usize::from(flavor)), axes.into())
    else {
        return Err(invalid("an unknown kind of array"));
    };
    let shape = (0..axes).map(|_| get_word(input).map(|length| length as usize)).collect::<io::Result<_>>()?;
    let mut array = Array::new(dtype, shape).map_err(invalid)?;
    array.flavor = flavor;
    input.read_exact(array.bytes_mut())?;
    Ok(array)
}

/// A hash of a value's contents.
pub fn digest(value: &Value) -> io::Result<u128> {
    struct Digest(XxHash3_128);
    impl Write for Digest {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes);
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut digest = Digest(XxHash3_128::new());
    put(&mut digest, value).map(|()| digest.0.finish_128())
}
