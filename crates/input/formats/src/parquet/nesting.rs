//! Puts a row's structs, lists and maps together from its leaf columns, by their definition and repetition levels.
//!
//! The library's own row reader cuts `INT96` timestamps to milliseconds and drops the unit of nanoseconds.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::ParquetError;
use parquet::schema::types::Type;
use stoker_diagnostic::Diagnostic;
use stoker_values::{Array, Dtype, MAX_DEPTH, Value};

use super::column::{Column, Meaning};
use crate::format::{MAX_RECORD_BYTES, too_large};

/// A field of the schema.
pub struct Node {
    kind: Kind,
    /// Below this definition level it is null.
    defined: i16,
    /// Its leaves, among the columns that are read.
    pub leaves: Range<usize>,
}

enum Kind {
    Leaf,
    Struct(Vec<(Arc<str>, Node)>),
    /// A map's key and value.
    Pair(Box<[Node; 2]>),
    /// A place at this repetition level starts another item.
    List(Box<Node>, i16),
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

impl Levels {
    fn in_list(self) -> Self {
        Self { definition: self.definition + 1, repetition: self.repetition + 1, ..self }
    }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

impl Node {
    /// A top-level field, whose leaves are numbered from `first`.
    pub fn new(field: &Type, first: usize) -> Result<Self, ParquetError> {
        Self::field(field, first, Levels::default())
    }

    fn field(field: &Type, first: usize, levels: Levels) -> Result<Self, ParquetError> {
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => Self::contents(field, first, levels),
            Repetition::OPTIONAL => {
                Self::contents(field, first, Levels { definition: levels.definition + 1, ..levels })
            }
            Repetition::REPEATED => Ok(Self::list(Self::contents(field, first, levels.in_list())?, levels)),
        }
    }

    fn list(item: Self, levels: Levels) -> Self {
        let leaves = item.leaves.clone();
        Self { kind: Kind::List(Box::new(item), levels.repetition + 1), defined: levels.definition, leaves }
    }

    /// `levels` include the field's own.
    fn contents(field: &Type, first: usize, levels: Levels) -> Result<Self, ParquetError> {
        let (defined, levels) = (levels.definition, Levels { depth: levels.depth + 1, ..levels });
        let refuse = |reason: &str| Err(ParquetError::General(format!("the field {:?} {reason}", field.name())));
        if field.is_primitive() {
            return Ok(Self { kind: Kind::Leaf, defined, leaves: first..first + 1 });
        } else if levels.depth >= MAX_DEPTH / 2 {
            return refuse(&format!("nests past the limit of {} levels", MAX_DEPTH / 2));
        }
        let inside = levels.in_list();
        let item = match (field.get_basic_info().converted_type(), field.get_fields()) {
            (_, []) => return refuse("has no columns"),
            (ConvertedType::LIST, [middle]) if is_repeated(middle) => {
                // Early writers made the repeated field itself the item. The format's rules tell their files apart.
                let is_item = middle.is_primitive() || middle.name() == "array" || middle.name().ends_with("_tuple");
                match if is_item { &[] } else { middle.get_fields() } {
                    [item] if !is_repeated(item) => Self::field(item, first, inside)?,
                    _ => Self::contents(middle, first, inside)?,
                }
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry]) if is_repeated(entry) && entry.is_group() => {
                match entry.get_fields() {
                    [key] => Self::field(key, first, inside)?,
                    [key, value] => {
                        let key = Self::field(key, first, inside)?;
                        let value = Self::field(value, key.leaves.end, inside)?;
                        let leaves = first..value.leaves.end;
                        Self { kind: Kind::Pair(Box::new([key, value])), defined: inside.definition, leaves }
                    }
                    _ => return refuse("is a map whose entries are not a key and a value"),
                }
            }
            (_, children) => {
                let (mut fields, mut end) = (Vec::new(), first);
                for child in children {
                    let node = Self::field(child, end, levels)?;
                    end = node.leaves.end;
                    fields.push((child.name().into(), node));
                }
                return Ok(Self { kind: Kind::Struct(fields), defined, leaves: first..end });
            }
        };
        Ok(Self::list(item, levels))
    }
}

/// Reads rows from the columns of one row group.
#[derive(Default)]
pub struct Assembler {
    pub columns: Vec<Column>,
    /// Why a value could not be made. The columns have moved on all the same, so later rows can be read.
    pub problem: Option<Diagnostic>,
    /// See [`Records::growth`](crate::Records::growth). Version 1 counts a time or a decimal as a plain number, and
    /// only the innermost lists of floats as arrays.
    pub growth: isize,
}

impl Assembler {
    fn pass(&mut self, node: &Node) -> Result<(), ParquetError> {
        self.columns[node.leaves.clone()].iter_mut().try_for_each(Column::pass)
    }

    fn made(&mut self, value: Result<Value, Diagnostic>) -> Value {
        value.map_err(|reason| self.problem.get_or_insert(reason)).unwrap_or_default()
    }

    pub fn read(&mut self, node: &Node) -> Result<Value, ParquetError> {
        let column = &mut self.columns[node.leaves.start];
        let level = column.definition()?;
        if level < node.defined {
            return self.pass(node).map(|()| Value::Null);
        }
        Ok(match &node.kind {
            Kind::Leaf => {
                let value = column.take_value();
                self.growth += match &value {
                    Ok(Value::Array(array)) if array.dtype() != Dtype::F32 => array.size().cast_signed(),
                    Ok(Value::Object(object)) => object.pickle.len().cast_signed(),
                    _ => 0,
                };
                self.made(value)
            }
            Kind::Struct(fields) => {
                let mut map = Vec::with_capacity(fields.len());
                for (name, field) in fields {
                    map.push((Arc::clone(name), self.read(field)?));
                }
                Value::Map(map)
            }
            Kind::Pair(pair) => Value::Tuple(vec![self.read(&pair[0])?, self.read(&pair[1])?]),
            Kind::List(item, _) if level == node.defined => {
                let empty = match (&item.kind, column.meaning) {
                    (Kind::Leaf, Meaning::Single) => Array::new(Dtype::F32, vec![0]).map(Value::Array),
                    (Kind::Leaf, Meaning::Time(dtype)) => Array::new(dtype, vec![0]).map(Value::Array),
                    _ => Ok(Value::List(Vec::new())),
                };
                self.pass(node)?;
                self.made(empty)
            }
            Kind::List(item, repeated) => self.items(item, *repeated)?,
        })
    }

    /// A list that is not empty.
    fn items(&mut self, item: &Node, repeated: i16) -> Result<Value, ParquetError> {
        let fits = |count: usize, size: u64| match count as u64 * size > MAX_RECORD_BYTES {
            true => Err(ParquetError::General(too_large("row").to_string())),
            false => Ok(()),
        };
        let (column, mut floats) = (&mut self.columns[item.leaves.start], Vec::new());
        if matches!(item.kind, Kind::Leaf) && column.meaning == Meaning::Single {
            while column.definition()? >= item.defined {
                floats.push(column.take_single());
                fits(floats.len(), 4)?;
                if column.repetition()? < repeated {
                    return Ok(self.made(Array::from_elements(vec![floats.len()], &floats).map(Value::Array)));
                }
            }
        }
        let scalar = |float: &f32| Array::scalar(Dtype::F32, &float.to_ne_bytes()).map(Value::Array);
        let mut items: Vec<Value> = floats.iter().map(|float| self.made(scalar(float))).collect();
        loop {
            items.push(self.read(item)?);
            fits(items.len(), 32)?;
            if self.columns[item.leaves.start].repetition()? < repeated {
                return Ok(self.stacked(items));
            }
        }
    }

    /// Arrays of one shape become one array, since a batch would take a list of them for a sample's several fields.
    fn stacked(&mut self, items: Vec<Value>) -> Value {
        let Value::Array(first) = &items[0] else { return Value::List(items) };
        let alike = items.iter().map(|item| match item {
            Value::Array(array) if (array.dtype(), array.shape()) == (first.dtype(), first.shape()) => {
                Some(array.bytes())
            }
            _ => None,
        });
        let Some(rows) = alike.collect::<Option<Vec<_>>>() else { return Value::List(items) };
        let shape = [&[rows.len()], first.shape()].concat();
        let array = self.made(Array::from_bytes(first.dtype(), shape, &rows.concat()).map(Value::Array));
        self.growth += array.size().cast_signed() - Value::List(items).size().cast_signed();
        array
    }
}
