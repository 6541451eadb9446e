//! The functions that their rows of the table say all about.

use stoker_cuda_wire::call::Call;

use crate::session::session_for;

/// The C type of an argument, or its value as a word.
macro_rules! argument {
    (type Int) => {
        u32
    };
    (type Float) => {
        f32
    };
    (type Double) => {
        f64
    };
    (type $other:ident) => {
        u64
    };
    (Int $value:ident) => {
        u64::from($value)
    };
    (Float $value:ident) => {
        u64::from($value.to_bits())
    };
    (Double $value:ident) => {
        $value.to_bits()
    };
    ($other:ident $value:ident) => {
        $value
    };
}

macro_rules! one {
    (direct $name:ident [$($alias:ident)*] $($argument:ident $kind:ident)*) => {
        export! {
            fn $name $(| $alias)* ($($argument: argument!(type $kind)),*) {
                session_for(Call::$name)?.invoke(Call::$name, &[$(argument!($kind $argument)),*])
            }
        }
    };
    ($($wrapped:tt)*) => {};
}

macro_rules! each {
    ($($_library:ident {
        $($export:ident $_mode:ident $name:ident $(| $alias:ident)* ($($argument:ident: $kind:ident $(($($_size:tt)*))?),*);)*
    })*) => {
        $($(one!($export $name [$($alias)*] $($argument $kind)*);)*)*
    };
}

stoker_cuda_wire::calls!(each);
