//! A sample's value: a tree of containers, with numbers, text, bytes and arrays as its leaves.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use stoker_diagnostic::Diagnostic;

use crate::array::{Array, Dtype};

/// The deepest that containers may nest.
pub const MAX_DEPTH: usize = 128;

/// An array that has only been described, so that it can be computed straight into the memory that needs it.
pub trait Deferred: Any + Send + Sync + fmt::Debug {
    /// The type of its elements.
    fn dtype(&self) -> Dtype;
    /// The length of each axis.
    fn shape(&self) -> Vec<usize>;
    /// Computes it. `out` has its exact size.
    fn write(&self, out: &mut [u8]) -> Result<(), Diagnostic>;
    /// The same array in the form that is best to keep, and the bytes that this holds; `None` if that is an [`Array`].
    fn settled(&self) -> Result<Option<(Value, usize)>, Diagnostic> {
        Ok(None)
    }
    /// Whether writing it is only a copy, which can wait for a padded batch.
    fn is_cheap(&self) -> bool {
        false
    }
}

/// A Python object of a class that is not known here.
#[derive(Debug)]
pub struct Object {
    /// For Python steps.
    pub pickle: Bytes,
    /// For everything else, if it is a kind of mapping, sequence, number or array.
    pub plain: Option<Value>,
}

/// See the [module](self). Clones share bytes and arrays.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    Bytes(Bytes),
    Array(Array),
    Deferred(Arc<dyn Deferred>),
    List(Vec<Value>),
    Tuple(Vec<Value>),
    Map(Vec<(Arc<str>, Value)>),
    Object(Arc<Object>),
}

/// Names a field of a sample.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(untagged)]
pub enum Key {
    /// Of a map.
    Name(Arc<str>),
    /// Of a tuple or list.
    Index(usize),
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => write!(formatter, "{name:?}"),
            Self::Index(index) => write!(formatter, "{index}"),
        }
    }
}

impl Value {
    /// The plain form of an object that has one, or else itself.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Object(object) => object.plain.as_ref().unwrap_or(self),
            _ => self,
        }
    }

    /// Becomes its [plain](Self::plain) form.
    pub fn make_plain(&mut self) -> &mut Self {
        if matches!(self, Self::Object(_)) {
            *self = self.plain().clone();
        }
        self
    }

    /// What it is, in Python's words, to follow "got".
    pub fn describe(&self) -> String {
        if let Some((dtype, shape)) = self.layout() {
            return format!("an array of {} and shape {shape:?}", dtype.name());
        }
        match self.plain() {
            Self::Null => "None".into(),
            Self::Bool(_) => "a bool".into(),
            Self::Int(_) => "an int".into(),
            Self::Float(_) => "a float".into(),
            Self::Text(_) => "a str".into(),
            Self::Bytes(_) => "bytes".into(),
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
            Self::Map(fields) => {
                format!("a dict with the keys {:?}", fields.iter().take(20).map(|(key, _)| key).collect::<Vec<_>>())
            }
            _ => "a Python object".into(),
        }
    }

    /// The type and shape of an array, computed or not.
    pub fn layout(&self) -> Option<(Dtype, Vec<usize>)> {
        match self.plain() {
            Self::Array(array) => Some((array.dtype(), array.shape().to_vec())),
            Self::Deferred(deferred) => Some((deferred.dtype(), deferred.shape())),
            _ => None,
        }
    }

    /// The field that `key` names, or the whole value for none.
    pub fn field(&mut self, key: Option<&Key>) -> Result<&mut Self, Diagnostic> {
        let Some(key) = key else { return Ok(self) };
        let index = match (&*self.make_plain(), key) {
            (Self::Map(fields), Key::Name(name)) => fields.iter().position(|(key, _)| key == name),
            (Self::List(items) | Self::Tuple(items), &Key::Index(index)) => (index < items.len()).then_some(index),
            _ => None,
        };
        let index = index.ok_or_else(|| format!("the sample has no field {key}: it is {}", self.describe()))?;
        Ok(match self {
            Self::Map(fields) => &mut fields[index].1,
            Self::List(items) | Self::Tuple(items) => &mut items[index],
            _ => unreachable!("it has a field"),
        })
    }

    /// Calls `visit` on each value that is not a container, in order.
    pub fn each_leaf<E>(&mut self, visit: &mut impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::List(items) | Self::Tuple(items) => items.iter_mut().try_for_each(|item| item.each_leaf(visit)),
            Self::Map(fields) => fields.iter_mut().try_for_each(|(_, item)| item.each_leaf(visit)),
            leaf => visit(leaf),
        }
    }

    /// Computes every deferred array in it.
    pub fn compute(&mut self) -> Result<(), Diagnostic> {
        self.each_leaf(&mut |leaf| {
            if matches!(leaf, Self::Deferred(_)) {
                *leaf = Self::Array(leaf.to_array()?);
            }
            Ok(())
        })
    }

    /// Puts every deferred array in the form that is best to keep, and gives roughly the bytes that it then holds.
    pub fn settle(&mut self) -> Result<usize, Diagnostic> {
        let mut spared = 0;
        self.each_leaf(&mut |leaf| {
            let Self::Deferred(deferred) = leaf else { return Ok(()) };
            let Some((settled, held)) = deferred.settled()? else { return leaf.compute() };
            spared += leaf.size().saturating_sub(held);
            *leaf = settled;
            Ok(())
        })?;
        Ok(self.size() - spared)
    }

    /// Whether any deferred array in it passes `test`.
    pub fn defers(&mut self, test: impl Fn(&dyn Deferred) -> bool) -> bool {
        self.each_leaf(&mut |leaf| if matches!(leaf, Self::Deferred(it) if test(&**it)) { Err(()) } else { Ok(()) })
            .is_err()
    }

    /// Roughly the bytes that it takes once computed. Seeded streams depend on this figure, so it never changes.
    pub fn size(&self) -> usize {
        32 + match self.plain() {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(array) => array.size(),
            Self::Deferred(deferred) => deferred.shape().iter().product::<usize>() * deferred.dtype().size(),
            Self::List(items) | Self::Tuple(items) => items.iter().map(Self::size).sum(),
            Self::Map(fields) => fields.iter().map(|(_, item)| 16 + item.size()).sum(),
            Self::Object(object) => object.pickle.len(),
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) => 0,
        }
    }

    /// An array as it is, or a number or nested lists of numbers as NumPy would make them into one.
    pub fn to_array(&self) -> Result<Array, Diagnostic> {
        match self.plain() {
            Self::Array(array) => Ok(array.clone()),
            Self::Deferred(deferred) => {
                let mut array = Array::new(deferred.dtype(), deferred.shape())?;
                deferred.write(array.bytes_mut())?;
                Ok(array)
            }
            other => {
                let (mut shape, mut numbers) = (Vec::new(), Vec::new());
                let mut first = other;
                while let Self::List(items) | Self::Tuple(items) = first {
                    shape.push(items.len());
                    first = items.first().map_or(&Self::Null, Self::plain);
                }
                if !other.flatten(&shape, &mut numbers) {
                    return Err(format!("expected an array of numbers, and got {}", self.describe()).into());
                }
                Self::array_of(shape, &numbers)
            }
        }
    }

    fn flatten<'a>(&'a self, shape: &[usize], numbers: &mut Vec<&'a Self>) -> bool {
        match (self.plain(), shape.split_first()) {
            (Self::List(items) | Self::Tuple(items), Some((&length, rest))) => {
                items.len() == length && items.iter().all(|item| item.flatten(rest, numbers))
            }
            (number, None) if number.is_number() => {
                numbers.push(number);
                true
            }
            _ => false,
        }
    }

    /// Whether it is a bool, an int or a float.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Float(_))
    }

    /// An array of the first of bool, int64, uint64 and float64 that holds all of `numbers`.
    pub fn array_of(shape: Vec<usize>, numbers: &[&Self]) -> Result<Array, Diagnostic> {
        let whole = |number: &&Self| match **number {
            Self::Bool(flag) => Some(flag.into()),
            Self::Int(int) => Some(int),
            _ => None,
        };
        if !numbers.is_empty() && numbers.iter().all(|number| matches!(number, Self::Bool(_))) {
            let flags: Vec<u8> = numbers.iter().map(|number| matches!(number, Self::Bool(true)).into()).collect();
            return Array::from_bytes(Dtype::Bool, shape, &flags);
        }
        if let Ok(ints) =
            numbers.iter().map(|it| i64::try_from(whole(it).ok_or(())?).map_err(drop)).collect::<Result<Vec<_>, _>>()
        {
            return Array::from_elements(shape, &ints);
        }
        if let Some(ints) = numbers.iter().map(whole).collect::<Option<Vec<i128>>>() {
            let ints: Result<Vec<u64>, _> = ints.into_iter().map(u64::try_from).collect();
            return Array::from_elements(shape, &ints.map_err(|_| "an int does not fit in 64 bits")?);
        }
        let float = |number: &&Self| match (number, whole(number).unwrap_or(0)) {
            (Self::Float(float), _) => Ok(*float),
            (_, int) if int as f64 as i128 == int && int != i128::MAX => Ok(int as f64),
            (_, int) => Err(format!("the int {int} would be rounded among floats")),
        };
        Array::from_elements(shape, &numbers.iter().map(float).collect::<Result<Vec<_>, _>>()?)
    }
}
