//! How a GPU server is named, by the jobs that ask for one and by the libraries that talk to it.

use std::fmt;
use std::os::unix::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

/// Tells the replacement libraries where their server is.
pub const SERVER_VARIABLE: &str = "STOKER_GPU_SERVER";
/// Holds the token, on both sides.
pub const TOKEN_VARIABLE: &str = "STOKER_GPU_TOKEN";

/// `HOST:PORT`, or a Unix socket's path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// With its port.
    Tcp(String),
    /// Always absolute, since a program may change its folder.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected HOST:PORT, such as gpu-box:7878, or a socket's path, such as unix:/run/gpu.sock";
        if let Some(path) = text.strip_prefix("unix:") {
            let path = std::path::absolute(path).map_err(|_| EXPECTED)?;
            return SocketAddr::from_pathname(&path)
                .map(|_| Self::Unix(path))
                .map_err(|_| "a socket's path has at most 107 bytes");
        }
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let is_host = !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._:[]%".contains(it));
        (is_host && port.parse::<u16>().is_ok()).then(|| Self::Tcp(text.into())).ok_or(EXPECTED)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => formatter.write_str(address),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}
