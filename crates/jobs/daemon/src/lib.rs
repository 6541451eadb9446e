//! The daemon that keeps one user's queue on one host, its client, and the server that stands before a service.

mod api;
pub mod client;
mod code;
mod cores;
pub mod process;
mod queue;
pub mod serving;
mod token;

pub use api::NEXT_OFFSET;

/// Each of these programs spends its time waiting, so one thread is enough.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()
}
