//! The HTTP that the command line, the daemon and a service's server speak to each other.
//!
//! A client calls [`exchange`] for one request over a Unix socket. A route that fails gives an [`ApiError`], which goes
//! back as a status and the JSON of `ErrorBody`, and [`accepted`] turns those into the same diagnostic again. A TCP port,
//! which other users can reach, checks each request with [`has_token`].

mod client;
mod error;
mod token;

pub use client::{accepted, exchange, parse};
pub use error::ApiError;
pub use token::has_token;

/// Each of these programs spends its time waiting, so one thread is enough.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()
}
