//! The TCP sockets that listen in this network namespace.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

const LISTENING: &str = "0A";

/// The kernel prints each 32 bits of an address as a number of this machine.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(host.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// Each one's address and inode.
pub fn all() -> io::Result<Vec<(SocketAddr, u64)>> {
    let mut found = Vec::new();
    // A kernel without IPv6 has no second table.
    for table in [File::open("/proc/net/tcp")?].into_iter().chain(File::open("/proc/net/tcp6")) {
        for line in BufReader::new(table).lines().skip(1) {
            let line = line?;
            let fields = Vec::from_iter(line.split_whitespace());
            // Listeners come first.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { break };
            found.extend(address(local).zip(inode.parse().ok()));
        }
    }
    Ok(found)
}
