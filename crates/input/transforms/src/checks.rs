//! Checks that a value is of the kind that an operator takes.

use stoker_diagnostic::Diagnostic;
use stoker_values::Value;

pub type Outcome<T = ()> = Result<T, Diagnostic>;

/// The error for a value of the wrong kind.
pub fn expected(what: &str, value: &Value) -> Diagnostic {
    let is_container = matches!(value.plain(), Value::Map(_) | Value::Tuple(_));
    let error = Diagnostic::new(format!("expected {what}, and got {}", value.describe()));
    if is_container { error.hint("name the field with on=") } else { error }
}

/// The bytes of an encoded file, which Hugging Face data sets wrap in a dict.
pub fn encoded(value: &Value, what: &str) -> Outcome<bytes::Bytes> {
    match value.plain() {
        Value::Bytes(bytes) => Ok(bytes.clone()),
        Value::Map(fields) if fields.len() == 2 => match fields.iter().find(|(key, _)| &**key == "bytes") {
            Some((_, Value::Bytes(bytes))) => Ok(bytes.clone()),
            _ => Err(expected(what, value)),
        },
        Value::Text(_) => Err(expected(what, value).hint("data.files(paths) reads files")),
        _ => Err(expected(what, value)),
    }
}
