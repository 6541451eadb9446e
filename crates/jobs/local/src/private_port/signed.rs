//! Closes a task's TCP ports to everyone but itself and the holder of a key, with no privilege and no change to it.
//!
//! A listener that has a TCP signature key (RFC 2385) never sees a connection that lacks it: the kernel drops those
//! packets. A seccomp filter pauses the task at each `listen`, while a thread of its supervisor gives the socket that
//! key. At each `connect` it does the same if the other end is one of those listeners. Other connections are untouched.
//! The task is trusted: this keeps others out, and does not keep it in.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::mpsc;

use libc::{seccomp_data, seccomp_notif, seccomp_notif_resp, sock_filter};
use rustix::net::sockopt::{socket_domain, socket_protocol};
use rustix::net::{AddressFamily, SocketType, ipproto};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use stoker_diagnostic::Diagnostic;

use super::WAY_OUT;

/// `AUDIT_ARCH_*`. A program for another architecture is not paused, and so never hears from the proxy.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") { 0xC000_00B7 } else { 0xC000_003E };

/// `struct tcp_md5sig`.
#[repr(C)]
struct Signature {
    peer: [u8; 128],
    flags: u8,
    prefix_length: u8,
    key_length: u16,
    interface: i32,
    key: [u8; libc::TCP_MD5SIG_MAXKEYLEN],
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Makes a TCP socket sign all that it sends, and drop what is not signed, whoever the peer is.
pub fn sign(socket: impl AsFd, key: &str) -> io::Result<()> {
    const BY_PREFIX: u8 = 1;
    let (process_tree, key_length) = (socket_domain(&socket)?, key.len() as u16);
    let mut value =
        Signature { peer: [0; _], flags: BY_PREFIX, prefix_length: 0, key_length, interface: 0, key: [0; _] };
    value.peer[..2].copy_from_slice(&process_tree.as_raw().to_ne_bytes());
    value.key[..key.len()].copy_from_slice(key.as_bytes());
    let set = |value: &Signature| {
        let (socket, size) = (socket.as_fd().as_raw_fd(), size_of_val(value) as libc::socklen_t);
        let value = std::ptr::from_ref(value).cast();
        // SAFETY: the socket is open, and the value is valid to read for that size.
        checked(unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, value, size) })
    };
    set(&value)?;
    if process_tree == AddressFamily::INET6 {
        // Its IPv4 peers, as `::ffff:0.0.0.0`, need a key of their own.
        value.peer[18..20].fill(0xff);
        set(&value)?;
    }
    Ok(())
}

/// For this thread and all that it starts. Gives the descriptor on which their paused calls arrive.
fn pause_calls() -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let skip = |value, if_equal, otherwise| step(libc::BPF_JMP | libc::BPF_JEQ, value, if_equal, otherwise);
    let give = |verdict| step(libc::BPF_RET, verdict, 0, 0);
    let mut steps = [
        load(offset_of!(seccomp_data, arch)),
        skip(ARCHITECTURE, 0, 7),
        load(offset_of!(seccomp_data, nr)),
        skip(libc::SYS_listen as u32, 6, 0),
        skip(libc::SYS_connect as u32, 5, 0),
        // Multipath TCP can't be signed. Go asks for it first, and takes plain TCP if the kernel has none.
        skip(libc::SYS_socket as u32, 0, 3),
        load(offset_of!(seccomp_data, args) + 2 * size_of::<u64>()),
        skip(libc::IPPROTO_MPTCP as u32, 0, 1),
        give(libc::SECCOMP_RET_ERRNO | libc::EPROTONOSUPPORT as u32),
        give(libc::SECCOMP_RET_ALLOW),
        give(libc::SECCOMP_RET_USER_NOTIF),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // Without the second flag, some kernels slow a filtered process with defences against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the program is valid to read, and the call gives a descriptor that nothing else owns.
    unsafe {
        let result = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(checked(result as libc::c_int)?))
    }
}

/// A copy of one of a thread's descriptors.
fn borrow(thread: u32, descriptor: i32) -> io::Result<OwnedFd> {
    let process = Pid::from_raw(stoker_host::proc::process_of(thread as libc::pid_t)?);
    let process = pidfd_open(process.ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}

fn is_tcp(socket: &OwnedFd) -> io::Result<bool> {
    let is_internet = [AddressFamily::INET, AddressFamily::INET6].contains(&socket_domain(socket)?);
    Ok(is_internet && socket_protocol(socket)? == Some(ipproto::TCP))
}

/// Where a paused `connect` leads, if that is an IP address.
fn destination(call: &seccomp_notif) -> Option<SocketAddr> {
    let mut bytes = [0; 24];
    let given = bytes.get_mut(..(call.data.args[2] as u32).min(24) as usize)?;
    File::open(format!("/proc/{}/mem", call.pid)).ok()?.read_exact_at(given, call.data.args[1]).ok()?;
    let host = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => IpAddr::from(*bytes[4..].first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes[8..].first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])))
}

struct Signer {
    key: String,
    /// The inodes of the sockets that have listened on each port.
    own: HashMap<u16, HashSet<u64>>,
}

impl Signer {
    /// Gives whether it has made the call, which is otherwise left to the task.
    fn listen(&mut self, call: &seccomp_notif) -> io::Result<bool> {
        let socket = borrow(call.pid, call.data.args[0] as i32)?;
        if !is_tcp(&socket)? {
            return Ok(false);
        }
        sign(&socket, &self.key)?;
        rustix::net::listen(&socket, call.data.args[1] as i32)?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        self.own.entry(TcpListener::from(socket).local_addr()?.port()).or_default().insert(inode);
        Ok(true)
    }

    fn connect(&self, call: &seccomp_notif) -> Option<()> {
        let to = destination(call)?;
        let own = self.own.get(&to.port())?;
        let is_reached = |host: IpAddr| match host {
            _ if host.is_unspecified() => (host.is_ipv6() || to.is_ipv4()) && UdpSocket::bind((to.ip(), 0)).is_ok(),
            _ => host == to.ip() || (host.is_loopback() && to.ip().is_unspecified()),
        };
        // It may have closed since, and a signed connection to a closed port is not even refused.
        stoker_host::proc::tcp_listeners(None)
            .ok()?
            .into_iter()
            .find(|(address, inode)| own.contains(inode) && is_reached(address.ip()))?;
        sign(borrow(call.pid, call.data.args[0] as i32).ok()?, &self.key).ok()
    }

    fn serve(mut self, calls: &OwnedFd) {
        loop {
            // SAFETY: zeros are a valid call, and are what the kernel asks for.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the call is valid to write. This fails only if the caller has been interrupted.
            if unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } < 0 {
                continue;
            }
            let is_made = if libc::c_long::from(call.data.nr) == libc::SYS_listen {
                self.listen(&call)
            } else {
                self.connect(&call);
                Ok(false)
            };
            let (error, flags) = match is_made {
                Ok(true) => (0, 0),
                Ok(false) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Err(error) => (-error.raw_os_error().unwrap_or(libc::EPERM), 0),
            };
            let mut answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
            // SAFETY: the answer is valid to read.
            unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
        }
    }
}

/// From here on, the ports of every process that this thread starts take only connections signed with `key`.
pub fn close_ports(key: &str) -> Result<(), Diagnostic> {
    let start = || -> io::Result<()> {
        let trial = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        sign(borrow(std::process::id(), trial.as_raw_fd())?, key)?;
        let (signer, (sender, calls)) = (Signer { key: key.into(), own: HashMap::new() }, mpsc::channel());
        // Started first, so that its own calls are not paused.
        std::thread::Builder::new().name("signer".into()).spawn(move || calls.recv().map(|it| signer.serve(&it)))?;
        sender.send(pause_calls()?).map_err(io::Error::other)
    };
    start().map_err(|error| {
        let error = format!(
            "its ports would answer without the token, since this system can't close them ({error}); that takes \
             Linux 5.6 with TCP signatures, and CAP_SYS_PTRACE if Stoker is in a container"
        );
        Diagnostic::unavailable(error).hint(format!("or {WAY_OUT}"))
    })
}
