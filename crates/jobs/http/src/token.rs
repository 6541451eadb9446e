//! Secrets that nobody can guess.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use rustix::rand::{GetRandomFlags, getrandom};
use subtle::ConstantTimeEq;

/// 128 bits, in hexadecimal.
pub fn random() -> String {
    let mut bytes = [0; 16];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())).expect("Linux has random numbers");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}

/// Whether a request has `Authorization: Bearer TOKEN`.
pub fn is_borne(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && bool::from(given.as_bytes().ct_eq(token.as_bytes()))
    })
}
