//! Passes connections from a Unix socket to a container's own loopback.
//!
//! Every user of the machine can reach a container's address, whether or not a port is published. So its command
//! listens only on loopback, and this program, mounted with the libraries that it needs, runs beside it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{Shutdown, shutdown};
use rustix::process::{Pid, Signal, getpid, kill_process, setsid};

use super::WAY_OUT;
use crate::docker;
use crate::launch::Mount;

/// The subcommand of `stoker internal`.
pub const COMMAND: &str = "relay";
const FOLDER_IN_CONTAINERS: &str = "/.stoker-relay";
const CHECK_PERIOD: Duration = Duration::from_millis(500);

/// Makes a container start the relay, and then its command.
pub(super) fn put_before(
    command: &mut Vec<String>,
    mounts: &mut Vec<Mount>,
    socket: &str,
    port: u16,
) -> io::Result<()> {
    let program = std::env::current_exe()?;
    // That is how the kernel names it after an upgrade.
    let program = program.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(program.clone(), PathBuf::from);
    let libraries = docker::libraries_of(&program)?;
    let inside = |path: &Path| format!("{FOLDER_IN_CONTAINERS}/{}", path.file_name().unwrap_or_default().display());
    let loader = libraries.iter().map(|path| inside(path)).find(|path| path.contains("/ld-"));
    let loader = loader.ok_or_else(|| io::Error::other(format!("ldd names no loader for {}", program.display())))?;
    let files = libraries.iter().chain([&program]);
    mounts.extend(files.map(|path| Mount { source: path.into(), target: inside(path).into(), writable: false }));
    let (program, port) = (inside(&program), port.to_string());
    let own = [&*loader, "--library-path", FOLDER_IN_CONTAINERS, &program, "internal", COMMAND, socket, &port];
    command.splice(..0, own.map(String::from));
    Ok(())
}

/// Takes the socket, the port and the command. It becomes the command, so signals and the exit code are that one's.
pub fn run(arguments: &[String]) -> io::Result<i32> {
    let [socket, port, program, arguments @ ..] = arguments else { return Err(ErrorKind::InvalidInput.into()) };
    let (listener, port, command) = (UnixListener::bind(socket)?, port.parse().map_err(io::Error::other)?, getpid());
    // SAFETY: there is only one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // Out of reach of the signal that asks the command to finish its requests.
            let _ = setsid();
            stoker_attach::signals::ignore(libc::SIGPIPE);
            end(command, &serve(&listener, port))
        }
        _ => {
            let error = Command::new(program).args(arguments).exec();
            eprintln!("error: {program}: {error}");
            Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
        }
    }
}

/// The container ends with its command.
fn end(command: Pid, error: &io::Error) -> io::Result<i32> {
    eprintln!("error: {error}");
    kill_process(command, Signal::KILL)?;
    Ok(1)
}

fn check_listeners() -> io::Result<()> {
    let Some((address, _)) = stoker_host::proc::tcp_listeners(None)?.into_iter().find(|(it, _)| !it.ip().is_loopback())
    else {
        return Ok(());
    };
    Err(io::Error::other(format!(
        "it listens on {address}, which other users can reach without the token; listen only on $HOST, or {WAY_OUT}"
    )))
}

/// Gives why the replica can't go on. Health checks keep connections coming.
fn serve(listener: &UnixListener, port: u16) -> io::Error {
    let mut due = Instant::now();
    loop {
        let Ok((outer, _)) = listener.accept() else {
            // Out of descriptors, until some connection closes.
            thread::sleep(CHECK_PERIOD);
            continue;
        };
        let inner = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
        if due <= Instant::now() {
            if let Err(error) = check_listeners() {
                return error;
            }
            // Each is checked until the command listens, so that it never counts as healthy first.
            due = Instant::now() + if inner.is_ok() { CHECK_PERIOD } else { Duration::ZERO };
        }
        let _ = inner.and_then(|inner| join(outer, inner));
    }
}

fn join(outer: UnixStream, inner: TcpStream) -> io::Result<()> {
    inner.set_nodelay(true)?;
    let (outer, inner) = (Arc::new(outer), Arc::new(inner));
    let (from, to) = (Arc::clone(&outer), Arc::clone(&inner));
    // The proxy closes a connection only when it has no use for the answer.
    thread::Builder::new().spawn(move || pour(&*from, &*to, Shutdown::Both))?;
    thread::Builder::new().spawn(move || pour(&*inner, &*outer, Shutdown::Write)).map(drop)
}

fn pour(mut from: impl Read, mut to: impl Write + AsFd, then: Shutdown) {
    let _ = io::copy(&mut from, &mut to);
    let _ = shutdown(to, then);
}
