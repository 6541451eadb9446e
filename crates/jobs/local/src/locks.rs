//! Locks on GPUs and ports that hold across users, and that the kernel drops with their holders.
//!
//! They are read locks on bytes of `/dev/full`, which everyone can open and nobody can delete. A resource has a range
//! of bytes, and each owner locks its own byte of that. So several processes of one owner can hold it together.
//! `/dev/null` would not do: other programs lock the whole of it, which hides every other lock.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::{io, ops};

use stoker_model::digest;

const RANGE: i64 = 1 << 32;
/// Below those that the kernel gives to outgoing connections, and below torchrun's defaults.
const PORTS: ops::Range<u16> = 20_000..29_000;

/// Held until it is dropped.
pub struct Lock(File);

fn range_of(resource: &str) -> i64 {
    (1 + i64::from_str_radix(&digest(resource.as_bytes())[..7], 16).unwrap_or(0)) * RANGE
}

impl Lock {
    /// Gives the lock that is in the way, when the command asks that.
    fn control(&self, command: libc::c_int, kind: libc::c_int, bytes: ops::Range<i64>) -> io::Result<libc::flock> {
        let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
        let mut lock = libc::flock { l_type, l_whence, l_start: bytes.start, l_len: bytes.end - bytes.start, l_pid: 0 };
        // SAFETY: the descriptor is open, and `lock` is valid to read and write.
        let result = unsafe { libc::fcntl(self.0.as_raw_fd(), command, &mut lock) };
        if result == 0 { Ok(lock) } else { Err(io::Error::last_os_error()) }
    }

    /// For what `owner` has been given already.
    pub fn hold(resource: &str, owner: u32) -> io::Result<Self> {
        let (lock, byte) = (Self(File::open("/dev/full")?), range_of(resource) + i64::from(owner));
        lock.control(libc::F_OFD_SETLK, libc::F_RDLCK, byte..byte + 1)?;
        Ok(lock)
    }

    fn has_rival(&self, resource: &str, owner: u32) -> bool {
        let (start, byte) = (range_of(resource), range_of(resource) + i64::from(owner));
        let is_owners = |found: libc::flock| i32::from(found.l_type) != libc::F_UNLCK && found.l_len == 1;
        let is_locked = |bytes| self.control(libc::F_OFD_GETLK, libc::F_WRLCK, bytes).map_or(true, is_owners);
        [start..byte, byte + 1..start + RANGE].into_iter().filter(|bytes| !bytes.is_empty()).any(is_locked)
    }

    /// Whether another owner has it.
    pub fn is_taken(resource: &str, owner: u32) -> bool {
        File::open("/dev/full").map_or(true, |file| Self(file).has_rival(resource, owner))
    }

    /// Unless another owner has it. Two that try at once may both fail.
    pub fn take(resource: &str, owner: u32) -> Option<Self> {
        Self::hold(resource, owner).ok().filter(|lock| !lock.has_rival(resource, owner))
    }
}

/// Keeps other jobs off a port that a job has been given.
pub fn hold_port(port: u16) -> io::Result<Lock> {
    Lock::hold(&format!("port {port}"), fastrand::u32(..))
}

/// Takes an address that nothing listens on, and that no other job is about to.
pub fn take_address(address: SocketAddr) -> io::Result<Lock> {
    let lock = Lock::take(&format!("port {}", address.port()), fastrand::u32(..));
    TcpListener::bind(address).and(lock.ok_or_else(|| io::Error::other("another job has it")))
}

/// Takes any port of loopback.
pub fn take_port() -> io::Result<(u16, Lock)> {
    let ports = std::iter::repeat_with(|| fastrand::u16(PORTS)).take(1000);
    let mut taken = ports.filter_map(|port| Some((port, take_address((Ipv4Addr::LOCALHOST, port).into()).ok()?)));
    taken.next().ok_or_else(|| io::Error::other("found no free port on 127.0.0.1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_shares_with_itself_and_with_nobody_else() {
        let name = format!("test {}", std::process::id());
        for (owner, rival) in [(0, u32::MAX), (u32::MAX, 0), (7, 8)] {
            let (first, second) = (Lock::take(&name, owner).unwrap(), Lock::take(&name, owner).unwrap());
            drop(first);
            assert!(
                Lock::take(&name, rival).is_none() && Lock::is_taken(&name, rival) && !Lock::is_taken(&name, owner)
            );
            drop(second);
            assert!(Lock::take(&name, rival).is_some());
        }
    }
}
