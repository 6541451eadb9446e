//! The server's log, on standard error.

use std::io::Write;

pub fn log(text: impl std::fmt::Display) {
    // Part of it may be a client's words.
    let line = format!("stoker: {text}").replace(char::is_control, " ") + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}
