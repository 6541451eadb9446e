//! Checks that a value is of the kind that an operator takes.

use stoker_values::Value;

pub type Outcome<T = ()> = Result<T, String>;

/// The error for a value of the wrong kind.
pub fn expected(what: &str, value: &Value) -> String {
    let is_container = matches!(value.plain(), Value::Map(_) | Value::Tuple(_));
    let hint = if is_container { "\nhint: name the field with on=" } else { "" };
    format!("expected {what}, and got {}{hint}", value.describe())
}

/// The bytes of an encoded file, which Hugging Face data sets wrap in a dict.
pub fn encoded(value: &Value, what: &str) -> Outcome<bytes::Bytes> {
    match value.plain() {
        Value::Bytes(bytes) => Ok(bytes.clone()),
        Value::Map(fields) if fields.len() == 2 => match fields.iter().find(|(key, _)| &**key == "bytes") {
            Some((_, Value::Bytes(bytes))) => Ok(bytes.clone()),
            _ => Err(expected(what, value)),
        },
        Value::Text(_) => Err(expected(what, value) + "\nhint: data.files(paths) reads files"),
        _ => Err(expected(what, value)),
    }
}
