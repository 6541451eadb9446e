//! Asks the kernel which file a thread of this process is waiting for, whichever library made the call.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

/// What a blocked call is doing with a file.
#[derive(Clone, PartialEq)]
pub struct Access {
    /// As the call gave it, or as the kernel names the descriptor's file.
    pub path: OsString,
    /// The descriptor, and the offset and length that are being read from it, if any are.
    pub open: Option<(i32, u64, u64)>,
}

#[cfg(target_arch = "x86_64")]
const PATH_FIRST: &[libc::c_long] = &[libc::SYS_open, libc::SYS_stat, libc::SYS_lstat, libc::SYS_access];
#[cfg(not(target_arch = "x86_64"))]
const PATH_FIRST: &[libc::c_long] = &[];
const PATH_SECOND: &[libc::c_long] = &[libc::SYS_openat, libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_faccessat];
const DESCRIPTOR_FIRST: &[libc::c_long] =
    &[libc::SYS_readv, libc::SYS_fstat, libc::SYS_lseek, libc::SYS_ioctl, libc::SYS_flock, libc::SYS_getdents64];

fn call_of(task: i32) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{task}/syscall")).ok()
}

fn string_at(address: u64) -> Option<OsString> {
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    let length = File::open("/proc/self/mem").ok()?.read_at(&mut bytes, address).ok()?;
    bytes.truncate(bytes[..length].iter().position(|&byte| byte == 0)?);
    Some(OsString::from_vec(bytes))
}

fn position_of(descriptor: u64) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    text.strip_prefix("pos:")?.split_whitespace().next()?.parse().ok()
}

fn open_file(descriptor: u64, offset: u64, length: u64) -> Option<Access> {
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
    let is_stored = path.is_absolute() && !path.starts_with("/dev") && !path.starts_with("/proc");
    is_stored.then(|| Access { path: path.into(), open: Some((descriptor as i32, offset, length)) })
}

/// Nothing if it is running, or is waiting for anything else.
pub fn access(task: i32) -> Option<Access> {
    let call = call_of(task)?;
    let mut words = call.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second, third, fourth) = (argument()?, argument()?, argument()?, argument()?);
    let named = |address| Some(Access { path: string_at(address)?, open: None });
    let access = match number {
        libc::SYS_read => open_file(first, position_of(first)?, third),
        libc::SYS_pread64 => open_file(first, fourth, third),
        _ if PATH_FIRST.contains(&number) => named(first),
        _ if PATH_SECOND.contains(&number) && first as i32 == libc::AT_FDCWD => named(second),
        _ if DESCRIPTOR_FIRST.contains(&number) => open_file(first, 0, 0),
        // The C library's `fstat` gives an empty path.
        _ if PATH_SECOND.contains(&number) && string_at(second)?.is_empty() => open_file(first, 0, 0),
        _ => None,
    }?;
    // If the call has returned, its memory and its descriptor may be something else's.
    (call_of(task)? == call).then_some(access)
}
