//! Finds the pointers to a captured CUDA graph's inputs, and patches them, so that a replay need not copy the inputs.
//!
//! # Terms
//!
//! - A [`Capture`](find::Capture) is a graph's nodes, with the addresses that its inputs had when it was recorded.
//! - A *word* is eight bytes of a kernel's arguments, or an address that a copy or a fill uses.
//! - A [`Site`](find::Site) is a word that points into an input.
//!
//! # Flow
//!
//! The same work is captured twice, with the inputs at different addresses, and each [`Graph`] is read through the
//! driver. [`find`] compares the two: a word that changed by the same offset as an input points into that input. Before
//! each replay, a [`Patcher`] rewrites the sites of the inputs that have moved. A difference that can't be explained is
//! an [`Error`], and the caller then copies the inputs.

mod driver;
mod error;
pub mod find;
mod node;
mod patch;

pub use driver::{DriverError, Gpu};
pub use error::Error;
pub use node::Graph;
pub use patch::Patcher;
