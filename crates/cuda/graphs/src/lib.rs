//! Finds the pointers to a captured CUDA graph's inputs, and patches them, so that a replay need not copy the inputs.

mod driver;
pub mod find;
mod node;
mod patch;

pub use driver::{DriverError, Gpu};
pub use node::Graph;
pub use patch::Patcher;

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
