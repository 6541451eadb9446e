//! The CUDA calls that reach a remote GPU, and the protocol that carries them.
//!
//! After the [`handshake`], a client sends a [`greeting::Request`] and then a stream of [`message`]s. The server
//! answers only those that ask for it. Both ends are little-endian, with 64-bit pointers.

pub mod address;
pub mod arena;
pub mod call;
pub mod greeting;
pub mod handshake;
pub mod kernel;
pub mod link;
pub mod message;
pub mod status;
mod table;
mod tls;
pub mod variables;

const _: () = assert!(cfg!(target_endian = "little") && size_of::<usize>() == 8);
