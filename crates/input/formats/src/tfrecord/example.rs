//! The `tf.train.Example` message.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::{Message, Oneof};
use stoker_diagnostic::Diagnostic;
use stoker_values::{Array, Dtype, Value};

#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = 1)]
    features: Option<Features>,
    /// Only a `SequenceExample` has this.
    #[prost(bytes = "bytes", optional, tag = 2)]
    feature_lists: Option<Bytes>,
}

#[derive(Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = 1)]
    by_name: BTreeMap<String, Feature>,
}

#[derive(Message, PartialEq)]
struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    list: Option<List>,
}

#[derive(Oneof, PartialEq)]
enum List {
    #[prost(message, tag = 1)]
    Bytes(BytesList),
    #[prost(message, tag = 2)]
    Floats(FloatList),
    #[prost(message, tag = 3)]
    Ints(IntList),
}

#[derive(Message, PartialEq)]
struct BytesList {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    values: Vec<Bytes>,
}

#[derive(Message, PartialEq)]
struct FloatList {
    #[prost(float, repeated, tag = 1)]
    values: Vec<f32>,
}

#[derive(Message, PartialEq)]
struct IntList {
    #[prost(int64, repeated, tag = 1)]
    values: Vec<i64>,
}

impl Feature {
    fn len(&self) -> usize {
        match &self.list {
            None => 0,
            Some(List::Bytes(list)) => list.values.len(),
            Some(List::Floats(list)) => list.values.len(),
            Some(List::Ints(list)) => list.values.len(),
        }
    }
}

fn features(bytes: Bytes) -> Result<BTreeMap<String, Feature>, Diagnostic> {
    const HINT: &str = "raw=True gives each record's bytes";
    let is_empty = bytes.is_empty();
    let example = Example::decode(bytes)
        .map_err(|error| Diagnostic::new(format!("it is not a tf.train.Example: {error}")).hint(HINT))?;
    if example.feature_lists.is_some() || (example.features.is_none() && !is_empty) {
        return Err(
            Diagnostic::new("it is a SequenceExample or another message, and not a tf.train.Example").hint(HINT)
        );
    }
    Ok(example.features.unwrap_or_default().by_name)
}

/// The name of each feature and how many values it has, or nothing for another message.
pub fn lengths(bytes: Bytes) -> impl Iterator<Item = (String, usize)> {
    features(bytes).into_iter().flatten().map(|(name, feature)| (name, feature.len()))
}

/// The features that are not among `lists` have one value each.
pub fn parse(bytes: Bytes, lists: &BTreeSet<String>) -> Result<Value, Diagnostic> {
    let field = |(name, feature): (String, Feature)| {
        let is_single = !lists.contains(&name);
        if is_single && feature.len() != 1 {
            return Err(Diagnostic::new(format!(
                "the feature {name:?} has {} values, and is not a list in the first records",
                feature.len()
            ))
            .hint(format!("give lists=[{name:?}]")));
        }
        let value = match feature.list {
            None => Value::List(Vec::new()),
            Some(List::Bytes(BytesList { mut values })) if is_single => Value::Bytes(values.remove(0)),
            Some(List::Bytes(list)) => Value::List(list.values.into_iter().map(Value::Bytes).collect()),
            Some(List::Ints(list)) if is_single => Value::Int(list.values[0].into()),
            Some(List::Ints(list)) => Value::Array(Array::from_elements(vec![list.values.len()], &list.values)?),
            Some(List::Floats(list)) if is_single => {
                Value::Array(Array::scalar(Dtype::F32, &list.values[0].to_ne_bytes())?)
            }
            Some(List::Floats(list)) => Value::Array(Array::from_elements(vec![list.values.len()], &list.values)?),
        };
        Ok((name.into(), value))
    };
    features(bytes)?.into_iter().map(field).collect::<Result<_, _>>().map(Value::Map)
}
