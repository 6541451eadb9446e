//! Reaches a server at its address.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};
use stoker_host::gpu_server::Address;

const CONNECTING: Duration = Duration::from_secs(5);

/// Tries each of the host's addresses.
pub fn connect(address: &Address) -> io::Result<Socket> {
    match address {
        Address::Unix(path) => {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.set_write_timeout(Some(CONNECTING))?;
            socket.connect(&SockAddr::unix(path)?).map(|()| socket)
        }
        Address::Tcp(host) => {
            let connect = |address: SocketAddr| std::net::TcpStream::connect_timeout(&address, CONNECTING);
            let none = Err(io::Error::other("the name has no address"));
            host.to_socket_addrs()?.fold(none, |so_far, address| so_far.or_else(|_| connect(address))).map(Into::into)
        }
    }
}

/// Whether what is sent to this peer stays on this machine.
pub fn is_local(peer: &SockAddr) -> bool {
    peer.as_socket().is_none_or(|address| address.ip().to_canonical().is_loopback())
}
