//! Computes samples: the threads, the workers, the cache and collation.

pub mod cache;
mod collate;
mod engine;
mod evaluate;
pub mod job;
pub mod meters;
mod pad;
mod pass;
mod pool;
mod rates;
mod remote;
pub mod serve;
mod steps;
pub mod tuning;
pub mod watch;
mod workers;

pub use engine::Engine;
pub use pass::{Callback, Pass};
