//! The connection to the daemon. Nothing on it waits, and an order holds only while the daemon keeps repeating it.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType, connect, send, socket_with};
use serde::Serialize;

use crate::wire::{Hello, LEASE, Order, VERSION};

pub struct Link {
    socket: PathBuf,
    stream: Option<UnixStream>,
    /// What has come of a line that has not ended.
    partial: Vec<u8>,
    order: Option<Order>,
    heard_at: Instant,
}

fn open(path: PathBuf) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket.into())
}

impl Link {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket, stream: None, partial: Vec::new(), order: None, heard_at: Instant::now() }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.stream.as_ref().map(AsFd::as_fd)
    }

    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    /// Joins the daemon, if it has not and there is one.
    pub fn keep_up(&mut self, hello: &Hello) {
        if self.stream.is_none() {
            (self.stream, self.heard_at) = (stoker_host::with_short_path(&self.socket, open).ok(), Instant::now());
            self.send(&Hello { version: VERSION, ..hello.clone() });
        }
    }

    pub fn wait_for_order(&mut self, time_allowed: Duration) {
        let deadline = Instant::now() + time_allowed;
        while let Some(stream) = self.stream.as_ref().filter(|_| self.order.is_none() && Instant::now() < deadline) {
            let timeout = deadline.saturating_duration_since(Instant::now()).try_into().ok();
            let _ = poll(&mut [PollFd::new(stream, PollFlags::IN)], timeout.as_ref());
            self.receive();
        }
    }

    fn hang_up(&mut self) {
        (self.stream, self.order, self.partial) = (None, None, Vec::new());
    }

    /// Hangs up on a daemon that has no room for it.
    pub fn send(&mut self, message: &impl Serialize) {
        let Some(stream) = &self.stream else { return };
        let line = serde_json::to_string(message).unwrap_or_default() + "\n";
        if send(stream, line.as_bytes(), SendFlags::NOSIGNAL) != Ok(line.len()) {
            self.hang_up();
        }
    }

    pub fn receive(&mut self) {
        let Some(stream) = &mut self.stream else { return };
        let is_open = stream.read_to_end(&mut self.partial).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        while let Some(end) = self.partial.iter().position(|&byte| byte == b'\n') {
            if let Ok(order) = serde_json::from_slice(&self.partial[..end]) {
                (self.order, self.heard_at) = (Some(order), Instant::now());
            }
            self.partial.drain(..=end);
        }
        if !is_open || self.heard_at.elapsed().as_secs_f64() > LEASE {
            self.hang_up();
        }
    }
}
