//! Plans, the rules that optimize them, workers and loader state.
//!
//! A [`Plan`](plan::Plan) is data. [`rules`] rewrite it, `stream` decides which sample comes when, and `run` computes
//! them. A sample carries its own seed and is computed as late as it can be, so neither the threads, the placement
//! nor the cache can change a stream.

mod error;
mod explain;
mod host;
mod loader;
pub mod options;
pub mod plan;
pub mod rules;
mod run;
mod sample;
pub mod shares;
mod source;
mod state;
mod stats;
pub mod step;
mod stream;

pub use error::Error;
pub use host::{Host, Items, Link, Progress, Slot, Stop};
pub use loader::{Loader, Poll};
pub use run::serve::Server;
pub use source::{Kind, Source};
