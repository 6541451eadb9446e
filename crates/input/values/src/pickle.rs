//! Values that files hold and that only Python has a type for. Each is made as the pickle that Python would load.

use std::sync::Arc;

use crate::value::{Object, Value};

fn pickled(parts: &[&[u8]]) -> Value {
    Value::Object(Arc::new(Object { pickle: parts.concat().into(), plain: None }))
}

fn length_of(text: &[u8]) -> [u8; 4] {
    u32::try_from(text.len()).expect("a part of one record").to_le_bytes()
}

impl Value {
    /// The `decimal.Decimal` that is `unscaled` with `scale` of its digits after the point.
    pub fn decimal(unscaled: impl std::fmt::Display, scale: i32) -> Self {
        let text = format!("{unscaled}E{}", -i64::from(scale));
        pickled(&[b"cdecimal\nDecimal\nX", &length_of(text.as_bytes()), text.as_bytes(), b"\x85R."])
    }

    /// The int of any length that `text` spells, if it is digits after an optional minus sign.
    pub fn int_from_digits(text: &str) -> Option<Self> {
        text.parse().map(Self::Int).ok().or_else(|| {
            let digits = text.strip_prefix('-').unwrap_or(text);
            let is_int = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
            is_int.then(|| pickled(&[b"L", text.as_bytes(), b"L\n."]))
        })
    }

    /// The `str` of this UTF-8, in which halves of surrogate pairs may be encoded as characters are.
    pub fn text_with_surrogates(text: Vec<u8>) -> Self {
        match String::from_utf8(text) {
            Ok(text) => Self::Text(text),
            Err(error) => pickled(&[b"X", &length_of(error.as_bytes()), error.as_bytes(), b"."]),
        }
    }
}
