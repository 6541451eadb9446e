//! From text to token ids to embeddings.

use std::sync::Arc;

use stoker_values::{Array, Deferred, Dtype, Value, wire};
use tokenizers::pipeline::EncodeOptions;

use crate::{Arguments, Operator, Outcome, Traits, expected};

pub fn build(name: &str, arguments: &Arguments) -> Option<Outcome<Operator>> {
    Some(match name {
        "Tokenize" => tokenize(arguments),
        "Truncate" => truncate(arguments),
        "AddToken" => add_token(arguments),
        "Embedding" => embedding(arguments),
        _ => return None,
    })
}

fn with_data(operator: Outcome<Operator>, data: &Array) -> Outcome<Operator> {
    let data_digest = wire::digest(&Value::Array(data.clone())).map_err(|error| error.to_string())?;
    let mut operator = operator?;
    operator.data_digest = data_digest;
    Ok(operator)
}

/// The data is the contents of a `tokenizer.json`.
fn tokenize(arguments: &Arguments) -> Outcome<Operator> {
    let file = arguments.data.as_ref().ok_or("it needs a tokenizer")?;
    let load = || -> Outcome<_> {
        let text = str::from_utf8(file.bytes()).map_err(|error| error.to_string())?;
        let canonical = tokenizers::canonicalize_str(text).map_err(|error| error.to_string())?;
        Ok(tokenizers::from_json(&canonical).map_err(|error| error.to_string())?)
    };
    let tokenizer = stoker_values::guard(load).flatten();
    let tokenizer = tokenizer.map_err(|error| {
        error.context(format!("{} is not a Hugging Face tokenizer.json", arguments.raw("tokenizer")))
    })?;
    let options = EncodeOptions {
        add_special_tokens: arguments.flag("add_special_tokens")?,
        padding: tokenizers::pipeline::Override::Off,
        truncation: match arguments.optional("max_length", |name| arguments.count(name, 1..=1 << 30))? {
            Some(max_length) => {
                tokenizers::pipeline::Override::With(tokenizers::TruncationParams { max_length, ..Default::default() })
            }
            None => tokenizers::pipeline::Override::Off,
        },
        ..Default::default()
    };
    let operator = Operator::on_field(Traits::FIXED, move |value, _| {
        let text = match &value {
            Value::Text(text) => text,
            Value::Bytes(bytes) => str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8 text")?,
            _ => return Err(expected("text", &value)),
        };
        let mut tokens = Vec::with_capacity(text.len() / 3);
        tokenizer.encode_into(text, &options, &mut tokens).map_err(|error| error.to_string())?;
        let mut ids = Array::new(Dtype::I64, vec![tokens.len()])?;
        ids.elements_mut::<i64>().iter_mut().zip(tokens).for_each(|(id, token)| *id = token.id().into());
        Ok(Value::Array(ids))
    });
    with_data(operator, file)
}

/// A row of whole numbers, in the type that it has.
fn tokens(value: &Value) -> Outcome<Array> {
    let array = value.to_array().ok().filter(|array| array.shape().len() == 1 && array.dtype().is_integer());
    array.ok_or_else(|| expected("a row of token ids", value))
}

fn truncate(arguments: &Arguments) -> Outcome<Operator> {
    let length = arguments.count("max_seq_len", 0..=1 << 40)?;
    Operator::on_field(Traits::FIXED, move |value, _| Ok(Value::Array(tokens(&value)?.head(length))))
}

fn add_token(arguments: &Arguments) -> Outcome<Operator> {
    let (token, at_start) = (arguments.count("token", 0..=u32::MAX as usize)?, arguments.flag("begin")?);
    Operator::on_field(Traits::FIXED, move |value, _| {
        let ids = tokens(&value)?;
        let token = ids.dtype().encode(token as f64).ok_or_else(|| format!("{token} does not fit in {ids:?}"))?;
        let parts = if at_start { [&token, ids.bytes()] } else { [ids.bytes(), &token] };
        Array::from_bytes(ids.dtype(), vec![ids.shape()[0] + 1], &parts.concat()).map(Value::Array)
    })
}

/// Rows of a table, which are copied once, into their batch.
#[derive(Debug)]
struct Rows {
    table: Array,
    ids: Vec<usize>,
    /// Of the ids.
    shape: Vec<usize>,
}

impl Deferred for Rows {
    fn dtype(&self) -> Dtype {
        self.table.dtype()
    }

    fn shape(&self) -> Vec<usize> {
        [&self.shape[..], &self.table.shape()[1..]].concat()
    }

    fn write(&self, out: &mut [u8]) -> Outcome {
        let width = self.table.size() / self.table.shape()[0];
        stoker_kernels::gather::rows(self.table.bytes(), width, &self.ids, out);
        Ok(())
    }

    fn is_cheap(&self) -> bool {
        true
    }
}

fn embedding(arguments: &Arguments) -> Outcome<Operator> {
    let table = arguments.data.clone().filter(|table| table.shape().len() == 2 && table.size() > 0);
    let table = table.ok_or("weight should be an array with a row for each token")?;
    let (data, count) = (table.clone(), table.shape()[0]);
    let operator = Operator::on_field(Traits::FIXED, move |value, _| {
        let ids = value
            .to_array()
            .ok()
            .filter(|ids| ids.dtype().is_integer())
            .ok_or_else(|| expected("token ids", &value))?;
        let row = |id: f64| {
            if (0.0..count as f64).contains(&id) {
                Ok(id as usize)
            } else {
                Err(format!("token {id} is outside the table of {count} rows").into())
            }
        };
        let rows = match ids.elements::<i64>() {
            Some(ids) => ids.iter().map(|&id| row(id as f64)).collect::<Outcome<_>>(),
            None => ids.numbers().map(row).collect(),
        };
        Ok(Value::Deferred(Arc::new(Rows { table: table.clone(), ids: rows?, shape: ids.shape().to_vec() })))
    });
    with_data(operator, &data)
}
