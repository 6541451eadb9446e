//! Lends this machine's GPUs to programs elsewhere.
//!
//! # Terms
//!
//! - The [`listener`] accepts clients and checks their tokens. It never loads CUDA.
//! - A [`worker`] is the process that serves one client. A client that crashes its own takes nothing else with it, and
//!   the driver frees all that it held.
//! - An *image* is a kernel binary. The server keeps them by their hashes, so that a client need send each only once.
//! - The *quota* is the memory that a client may allocate on each device.
//!
//! # Flow
//!
//! The listener hands a client's socket to a new worker, which starts the driver and greets the client with its
//! devices. `execution` then carries out each request in order, through NVIDIA's own `libraries`. It replies only where
//! the client asks, and a failure before that goes with the next reply.

mod clients;
mod devices;
mod execution;
mod images;
mod libraries;
pub mod listener;
mod log;
mod printed;
mod settings;
pub mod worker;

pub use settings::Settings;
