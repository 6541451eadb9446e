//! The values that samples are made of, their memory and their encoding.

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
