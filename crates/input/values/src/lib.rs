//! The values that the samples of `stoker.data` are made of, their memory and their encoding.
//!
//! # Terms
//!
//! - A [`Value`] is what Python would call `None`, a number, text, bytes, an array, a list, a tuple or a dict. Anything
//!   else is an [`Object`], which travels as its pickle.
//! - An [`Array`] is contiguous elements of one [`Dtype`]. Its [`Flavor`] says what it was in Python, such as a tensor.
//! - A [`Deferred`] array has a shape and a type, and is computed only when it is given memory to fill.
//! - A [`Key`] names a field of a dict or an item of a tuple.
//!
//! # Flow
//!
//! A format or the bindings make a value, and steps change it in place. [`wire`] carries it to a worker or into the
//! disk cache, and collation writes its arrays into a batch. Large arrays use [`buffer`]s again, since faulting in
//! fresh pages costs more than filling them.
//!
//! ```
//! use stoker_values::{Dtype, Key, Value, wire};
//!
//! let sample = Value::Map(vec![("ids".into(), Value::List(vec![Value::Int(4), Value::Int(2)]))]);
//! let mut bytes = Vec::new();
//! wire::put(&mut bytes, &sample)?;
//!
//! let ids = wire::get(&mut &bytes[..])?.field(Some(&Key::Name("ids".into())))?.to_array()?;
//! assert_eq!((ids.dtype(), ids.shape()), (Dtype::I64, &[2][..]));
//! # Ok::<(), std::io::Error>(())
//! ```

mod array;
pub mod buffer;
mod guard;
mod pickle;
mod time;
mod value;
pub mod wire;

pub use array::{Array, Dtype, Element, Flavor};
pub use guard::guard;
pub use time::share_time_unit;
pub use value::{Deferred, Key, MAX_DEPTH, Object, Value};
