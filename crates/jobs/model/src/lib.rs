//! The job model that every engine shares. Apart from the store, it is data and pure functions.

pub mod admission;
pub mod api;
mod check;
pub mod context;
pub mod file;
pub mod lifecycle;
pub mod placeholders;
pub mod posting;
mod problem;
pub mod rendezvous;
pub mod roles;
pub mod secrets;
pub mod spec;
pub mod status;
pub mod store;
pub mod submarine;
mod sweep;
pub mod values;

pub use problem::{Problem, Trouble};
pub use stoker_host::counted;

/// Seconds since 1970.
pub type Time = f64;

/// The time, to the microsecond.
pub fn now() -> Time {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as f64 / 1e6
}
