//! Each side proves that it has the token, without sending it.
//!
//! Both send an opening: the magic, the protocol's version, the table's fingerprint, whether the peer is on another
//! machine, a digest of the connection as it sees that, and a nonce. The client and then the server send an HMAC of the
//! two. TLS follows if either saw a far peer, or if the digests differ: then something is relaying between them.

use std::io::{self, Read, Write};
use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};
use socket2::{SockAddr, Socket};
use stoker_host::gpu_server::TOKEN_VARIABLE;

use crate::address::is_local;
use crate::call::fingerprint;
use crate::link::{Link, Side, TIMEOUT, TimedSocket};
use crate::tls;

/// Goes up with any change to the protocol but to the table.
pub const VERSION: u16 = 2;
const MAGIC: &[u8; 10] = b"STOKER-GPU";
/// Slows the guessing of a weak token from a recorded handshake.
const STRETCHING: NonZeroU32 = NonZeroU32::new(50_000).unwrap();

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The variable is unset or empty.
    #[error("{TOKEN_VARIABLE} is not set")]
    NoToken,
    /// The magic is wrong.
    #[error("the other side is not Stoker's GPU server or client")]
    Stranger,
    /// The version or the table differs.
    #[error("the other side has another version of Stoker (protocol {0}, and {VERSION} here)")]
    Version(u16),
    /// A proof is wrong.
    #[error("the two sides have different values of {TOKEN_VARIABLE}")]
    WrongToken,
    /// The server's own words.
    #[error("{0}")]
    Server(String),
    /// The socket failed.
    #[error("{}", describe(.0))]
    Io(#[from] io::Error),
}

/// Says "closed" where the standard library speaks of buffers.
pub fn describe(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::UnexpectedEof { "the connection was closed".into() } else { error.to_string() }
}

/// What is derived from the token.
pub struct Secret(hmac::Key);

impl Secret {
    /// Takes some milliseconds.
    pub fn new(token: &[u8]) -> Self {
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, STRETCHING, MAGIC, token, &mut key);
        Self(hmac::Key::new(hmac::HMAC_SHA256, &key))
    }

    /// From [`TOKEN_VARIABLE`].
    pub fn from_environment() -> Result<Self, ConnectError> {
        let token = std::env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty());
        token.map(|token| Self::new(token.as_encoded_bytes())).ok_or(ConnectError::NoToken)
    }

    fn derive(&self, purpose: &[u8]) -> hmac::Tag {
        hmac::sign(&self.0, purpose)
    }
}

const OPENING: usize = 53;
const IS_FAR: usize = 20;
const ROUTE: Range<usize> = 21..37;

/// The same at both ends only if they have one connection.
fn route(socket: &Socket, side: Side) -> io::Result<digest::Digest> {
    let (own, peer) = (socket.local_addr()?, socket.peer_addr()?);
    let (client, server) = if side == Side::Client { (own, peer) } else { (peer, own) };
    let route = if server.is_unix() {
        format!("{:?}", server.as_pathname())
    } else {
        let end = |address: SockAddr| address.as_socket().map(|it| (it.ip().to_canonical(), it.port()));
        // Each machine, and each of its network namespaces, has the same loopback addresses.
        let machine = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        format!("{:?}", (machine, std::fs::read_link("/proc/self/ns/net").ok(), end(client), end(server)))
    };
    Ok(digest::digest(&digest::SHA256, route.as_bytes()))
}

fn open(stream: &mut TimedSocket, side: Side) -> Result<[[u8; OPENING]; 2], ConnectError> {
    let (mut ours, mut theirs) = ([0; OPENING], [0; OPENING]);
    ours[..IS_FAR].copy_from_slice(&[&MAGIC[..], &VERSION.to_le_bytes(), &fingerprint()].concat());
    ours[IS_FAR] = u8::from(!is_local(&stream.socket().peer_addr()?));
    ours[ROUTE].copy_from_slice(&route(stream.socket(), side)?.as_ref()[..ROUTE.len()]);
    SystemRandom::new().fill(&mut ours[ROUTE.end..]).map_err(|_| io::Error::other("no random numbers"))?;
    stream.write_all(&ours)?;
    stream.read_exact(&mut theirs[..MAGIC.len()])?;
    if !theirs.starts_with(MAGIC) {
        return Err(ConnectError::Stranger);
    }
    stream.read_exact(&mut theirs[MAGIC.len()..])?;
    if theirs[..IS_FAR] != ours[..IS_FAR] {
        return Err(ConnectError::Version(u16::from_le_bytes([theirs[10], theirs[11]])));
    }
    Ok([ours, theirs])
}

/// Gives whether TLS must follow. It reads nothing beyond the handshake.
pub fn shake(socket: &Socket, secret: &Secret, side: Side) -> Result<bool, ConnectError> {
    let mut stream = TimedSocket::new(socket.try_clone()?, TIMEOUT)?;
    let [ours, theirs] = open(&mut stream, side)?;
    let other = if side == Side::Client { Side::Server } else { Side::Client };
    let proof = secret.derive(&[&[side as u8][..], &ours, &theirs].concat());
    if side == Side::Client {
        stream.write_all(proof.as_ref())?;
    }
    let mut claim = [0; 32];
    stream.read_exact(&mut claim)?;
    let is_true = hmac::verify(&secret.0, &[&[other as u8][..], &theirs, &ours].concat(), &claim).is_ok();
    if side == Side::Server {
        // A stranger gets nothing to guess the token from.
        stream.write_all(if is_true { proof.as_ref() } else { &[0; 32] })?;
    }
    let is_exposed = ours[IS_FAR] != 0 || theirs[IS_FAR] != 0 || ours[ROUTE] != theirs[ROUTE];
    if is_true { Ok(is_exposed) } else { Err(ConnectError::WrongToken) }
}

/// With TLS if there is a secret for it. A server waits for its client's next call for ever.
pub fn link(socket: Socket, secret: Option<&Secret>, side: Side) -> io::Result<Link> {
    let stream = match side {
        Side::Client => TimedSocket::new(socket, TIMEOUT)?.hearing_beats(),
        Side::Server => TimedSocket::new(socket, Duration::MAX)?,
    };
    match secret {
        Some(secret) => tls::wrap(stream, secret.derive(b"TLS key").as_ref(), side).map_err(io::Error::other),
        None => Ok(Link::new(stream)),
    }
}
