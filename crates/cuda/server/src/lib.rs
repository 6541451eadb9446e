//! Lends this machine's GPUs to programs elsewhere.
//!
//! The [`listener`] checks each client's token and starts a [`worker`] process for it. Only workers load CUDA, so a
//! client that crashes its own takes nothing else with it, and the driver frees all that it held.

mod clients;
mod devices;
mod execution;
mod images;
mod libraries;
pub mod listener;
mod printed;
pub mod worker;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the server's owner chose.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The bytes that a client may allocate on each device.
    pub quota: Option<u64>,
    /// Where kernel binaries are kept.
    pub cache: Option<PathBuf>,
}

fn log(text: impl std::fmt::Display) {
    use std::io::Write;
    // Part of it may be a client's words.
    let line = format!("stoker: {text}").replace(char::is_control, " ") + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}
