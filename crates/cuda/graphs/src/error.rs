//! Why patching is given up.

use crate::driver::DriverError;
use crate::find;

/// Why a graph's pointers can't be patched.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The driver refused.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// A node may use an input in a way that can't be seen.
    #[error("the graph has {0}")]
    Opaque(&'static str),
    /// The two captures differ in more than pointers.
    #[error(transparent)]
    Unexplained(#[from] find::Unexplained),
}
