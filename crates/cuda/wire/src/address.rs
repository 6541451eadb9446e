//! Where a server is.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use socket2::{Domain, SockAddr, Socket, Type};

/// Tells the replacement libraries where their server is.
pub const SERVER_VARIABLE: &str = "STOKER_GPU_SERVER";
const CONNECTING: Duration = Duration::from_secs(5);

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
            return SockAddr::unix(&path)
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

impl Address {
    /// Tries each of the host's addresses.
    pub fn connect(&self) -> io::Result<Socket> {
        match self {
            Self::Unix(path) => {
                let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                socket.set_write_timeout(Some(CONNECTING))?;
                socket.connect(&SockAddr::unix(path)?).map(|()| socket)
            }
            Self::Tcp(host) => {
                let connect = |address: SocketAddr| std::net::TcpStream::connect_timeout(&address, CONNECTING);
                let none = Err(io::Error::other("the name has no address"));
                host.to_socket_addrs()?
                    .fold(none, |so_far, address| so_far.or_else(|_| connect(address)))
                    .map(Into::into)
            }
        }
    }
}

/// Whether what is sent to this peer stays on this machine.
pub fn is_local(peer: &SockAddr) -> bool {
    peer.as_socket().is_none_or(|address| address.ip().to_canonical().is_loopback())
}
