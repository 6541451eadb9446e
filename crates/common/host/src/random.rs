//! Secrets that nobody can guess.

use rustix::rand::{GetRandomFlags, getrandom};

/// 128 bits.
pub fn random_bytes() -> [u8; 16] {
    let mut bytes = [0; 16];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())).expect("Linux has random numbers");
    bytes
}

/// 128 bits, in hexadecimal.
pub fn random_token() -> String {
    format!("{:032x}", u128::from_ne_bytes(random_bytes()))
}
