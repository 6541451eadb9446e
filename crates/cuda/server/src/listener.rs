//! Accepts clients, and gives each a process.

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};
use stoker_cuda_wire::greeting::{Answer, Greeting};
use stoker_cuda_wire::handshake::{self, ConnectError, Secret};
use stoker_cuda_wire::link::Side;
use stoker_diagnostic::Diagnostic;
use stoker_host::gpu_server::Address;

use crate::clients;
use crate::log::log;
use crate::settings::Settings;
use crate::worker::{self, Orders};

/// Counting those that have yet to show a token.
const MOST_CONNECTIONS: usize = 256;
/// A client's machine that answers nothing for this long is gone, and its memory is freed.
const SILENCE: Duration = Duration::from_secs(60);

/// A bound socket.
pub struct Listener {
    socket: Socket,
    /// With the port that it got.
    pub address: Address,
}

struct Shared {
    secret: Secret,
    settings: Settings,
    clients: std::path::PathBuf,
}

/// This program as a worker, even if its file has been replaced.
fn worker(arguments: &[&str]) -> Command {
    use std::os::unix::process::CommandExt;
    let mut command = Command::new("/proc/self/exe");
    command.arg0("stoker").args(["internal", worker::COMMAND]).args(arguments);
    command
}

/// What a client would be told, found by a process that then lets go of the driver.
pub fn probe() -> Result<Greeting, Diagnostic> {
    let output = worker(&[]).stderr(Stdio::inherit()).output()?;
    let ended = |_| Err(format!("the driver ended its process ({})", output.status));
    serde_json::from_slice::<Answer>(&output.stdout).unwrap_or_else(ended).map_err(Diagnostic::unavailable)
}

fn bind_path(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
        std::fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

impl Listener {
    /// Takes the place of a Unix socket that nothing listens on.
    pub fn bind(address: &Address) -> io::Result<Self> {
        Ok(match address {
            Address::Unix(path) => Self { socket: OwnedFd::from(bind_path(path)?).into(), address: address.clone() },
            Address::Tcp(host) => {
                let listener = TcpListener::bind(host)?;
                Self { address: Address::Tcp(listener.local_addr()?.to_string()), socket: listener.into() }
            }
        })
    }

    /// Whether only this machine can connect.
    pub fn is_local(&self) -> bool {
        self.socket.local_addr().is_ok_and(|address| stoker_cuda_wire::address::is_local(&address))
    }

    /// Serves for ever. Workers keep a file each in the folder `clients`.
    pub fn serve(&self, secret: Secret, settings: Settings, clients: &Path) -> ! {
        let shared = Arc::new(Shared { secret, settings, clients: clients.into() });
        loop {
            let accepted = self.socket.accept().and_then(|(socket, peer)| {
                let peer = peer.as_socket().map_or("this machine".into(), |address| address.to_string());
                if Arc::strong_count(&shared) > MOST_CONNECTIONS {
                    return Err(io::Error::other(format!("there are {MOST_CONNECTIONS} connections already")));
                }
                let shared = shared.clone();
                std::thread::Builder::new().spawn(move || {
                    attend(socket, &peer, &shared).unwrap_or_else(|why| log(format!("refused {peer}: {why}")));
                })
            });
            if let Err(error) = accepted {
                log(format!("could not accept a client: {error}"));
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

fn attend(socket: Socket, peer: &str, shared: &Shared) -> Result<(), ConnectError> {
    let is_encrypted = handshake::shake(&socket, &shared.secret, Side::Server)?;
    if !socket.local_addr()?.is_unix() {
        let probes = TcpKeepalive::new().with_time(SILENCE / 2).with_interval(SILENCE / 12).with_retries(6);
        socket.set_tcp_keepalive(&probes)?;
    }
    let (settings, clients, server) = (shared.settings.clone(), shared.clients.clone(), std::process::id());
    let orders = Orders { settings, clients, peer: peer.into(), is_encrypted, server };
    let orders = serde_json::to_string(&orders).map_err(io::Error::from)?;
    let mut child = worker(&[&orders]).stdin(OwnedFd::from(socket)).spawn()?;
    let status = child.wait()?;
    if let Some(client) = clients::remove(&shared.clients, child.id()) {
        let ending = if status.success() { "left".into() } else { format!("lost its worker ({status})") };
        log(format!("{} {ending}", clients::title(&client)));
    }
    Ok(())
}
