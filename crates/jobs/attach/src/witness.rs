//! Tells a signal that was sent to this process alone from one that the command has also had.
//!
//! Only the first kind may be forwarded: a second SIGINT or SIGTERM would interrupt the checkpoint that the first one
//! started. Nothing in a signal says whom else it went to, so an idle process in the same group is asked whether it
//! got one too. It has another name, so that `pkill stoker` doesn't reach it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::signals::SignalSet;

const NAME: &str = "signal-witness";
/// Slurm and systemd signal a job's processes one after another.
const STRAGGLE: Duration = Duration::from_millis(20);

/// A program that [starts a command](crate::process::Running) calls this first, since its witness is itself.
pub fn serve_if_asked() {
    if std::env::args_os().next().as_deref() != Some(OsStr::new(NAME)) {
        return;
    }
    if let Ok(mut socket) = std::io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) {
        let mut signal = [0];
        while socket.read_exact(&mut signal).is_ok() {
            let got = SignalSet::only(signal[0].into()).take(Some(STRAGGLE)).is_some();
            let _ = socket.write_all(&[got.into()]);
        }
    }
    std::process::exit(0);
}

pub(crate) struct Witness {
    process: Child,
    socket: UnixStream,
}

impl Witness {
    /// Call with all signals blocked, which it inherits.
    pub fn start() -> std::io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(Duration::from_secs(2)))?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { process: command.spawn()?, socket })
    }

    /// `None` if it doesn't answer.
    pub fn also_got(&mut self, signal: libc::c_int) -> Option<bool> {
        let mut byte = [signal as u8];
        self.socket.write_all(&byte).and_then(|()| self.socket.read_exact(&mut byte)).ok()?;
        Some(byte[0] == 1)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
