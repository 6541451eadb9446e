//! The flags of `stoker gpu serve` that workers need.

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
