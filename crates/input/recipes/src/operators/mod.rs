//! The operators, one to a file. Python knows each by its file's name.
//!
//! A file has a type that implements [`Operator`](crate::operator::Operator), and a function `read` that makes one
//! from Python's arguments. Each gives the same bits as the library function that it stands in for, so number types
//! and the order of floating-point operations are part of its contract.

use crate::arguments::Argument;
use crate::operator::Op;

/// Makes an operator of its arguments, or refuses them.
pub type Reader = fn(&[Argument]) -> Option<Op>;

macro_rules! operators {
    ($($name:ident: $path:literal,)*) => {
        $(#[path = $path] pub mod $name;)*

        /// Every operator's name.
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        /// The reader of the operator with this name.
        pub fn reader(name: &str) -> Option<Reader> {
            match name {
                $(stringify!($name) => Some($name::read),)*
                _ => None,
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/operators.rs"));
