//! An operator's arguments as Python gives them, and how they are read as Rust types.

/// One argument.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Argument<'a> {
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(Vec<Argument<'a>>),
    /// A recipe. These follow the first input, in their order.
    Input,
}

/// A type that an argument can be read as.
pub trait FromArgument<'a>: Sized {
    /// `None` if it has another type, or is out of range.
    fn from_argument(argument: &Argument<'a>) -> Option<Self>;
}

/// A tuple that a list of arguments can be read as.
pub trait FromArguments<'a>: Sized {
    /// `None` unless there is a fitting argument for each field.
    fn from_arguments(arguments: &[Argument<'a>]) -> Option<Self>;
}

/// Reads `arguments` as a tuple.
pub fn parse<'a, T: FromArguments<'a>>(arguments: &[Argument<'a>]) -> Option<T> {
    T::from_arguments(arguments)
}

macro_rules! from_argument {
    ($($type:ty { $($pattern:pat => $value:expr),+ })*) => {$(
        impl<'a> FromArgument<'a> for $type {
            fn from_argument(argument: &Argument<'a>) -> Option<Self> {
                match *argument {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    )*};
}

from_argument! {
    bool { Argument::Integer(number) => Some(number != 0) }
    u8 { Argument::Integer(number) => number.try_into().ok() }
    u16 { Argument::Integer(number) => number.try_into().ok() }
    i32 { Argument::Integer(number) => number.try_into().ok() }
    usize { Argument::Integer(number) => u32::try_from(number).ok().map(|number| number as usize) }
    f32 { Argument::Integer(number) => Some(number as f64 as f32), Argument::Float(number) => Some(number as f32) }
    f64 { Argument::Integer(number) => Some(number as f64), Argument::Float(number) => Some(number) }
    &'a str { Argument::Text(text) => Some(text) }
    &'a [u8] { Argument::Bytes(bytes) => Some(bytes) }
}

impl<'a, T: FromArgument<'a> + Copy + Default, const LENGTH: usize> FromArgument<'a> for [T; LENGTH] {
    fn from_argument(argument: &Argument<'a>) -> Option<Self> {
        let Argument::List(items) = argument else { return None };
        let mut array = [T::default(); LENGTH];
        for (out, item) in array.iter_mut().zip(items) {
            *out = T::from_argument(item)?;
        }
        (items.len() == LENGTH).then_some(array)
    }
}

impl<'a, T: FromArgument<'a>> FromArgument<'a> for Vec<T> {
    fn from_argument(argument: &Argument<'a>) -> Option<Self> {
        let Argument::List(items) = argument else { return None };
        items.iter().map(T::from_argument).collect()
    }
}

macro_rules! from_arguments {
    ($(($($name:ident: $type:ident),+))*) => {$(
        impl<'a, $($type: FromArgument<'a>),+> FromArguments<'a> for ($($type,)+) {
            fn from_arguments(arguments: &[Argument<'a>]) -> Option<Self> {
                let [$($name),+] = arguments else { return None };
                Some(($($type::from_argument($name)?,)+))
            }
        }
    )*};
}

from_arguments! { (a: A) (a: A, b: B) (a: A, b: B, c: C) (a: A, b: B, c: C, d: D) }
