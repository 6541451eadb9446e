//! Where a replica listens, so that nobody can go round the proxy that checks the service's token.
//!
//! | Replica | Listens on |
//! |---|---|
//! | The model server, or a command with `%socket%` | A Unix socket in the state folder, which is closed to other users |
//! | Any other, in a service with no token | A port of loopback |
//! | With a token, as a process | A port that takes only signed connections: see [`signed`] |
//! | With a token, in a container | The container's own loopback, behind a [`relay`] from a Unix socket |

pub mod connector;
pub mod relay;
pub mod signed;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoker_model::placeholders::fill;
use stoker_model::roles::MODEL_SERVER;
use stoker_model::spec::Variables;
use stoker_model::values::{Command, is_plain};
use tempfile::TempDir;

use super::launch::{Launch, Mount};
use super::locks::{self, Lock};
use super::planner::ServiceConfig;

const SOCKET: &str = "http";
/// Where a container has the socket's folder.
const FOLDER_IN_CONTAINERS: &str = "/.stoker-socket";
/// Tells the model server where to listen.
const SOCKET_VARIABLE: &str = "STOKER_SOCKET";
/// The kernel's limit on a socket's path.
const LONGEST_PATH: usize = 107;
/// For a command whose ports can't be closed to others.
const WAY_OUT: &str = "have the command listen on the Unix socket %socket%";

/// How the proxy reaches a replica.
#[derive(Clone)]
pub enum Address {
    /// Of loopback.
    Port(u16),
    /// The same, for connections that are signed with this key.
    SignedPort(u16, String),
    /// A Unix socket.
    Socket(PathBuf),
}

struct SocketFolder {
    folder: TempDir,
    handle: File,
    /// The command itself listens on a port.
    is_relayed: bool,
}

impl SocketFolder {
    /// One that fits a socket's address and needs no quotes, wherever the state folder is.
    fn socket(&self) -> String {
        let full = self.folder.path().join(SOCKET).into_os_string().into_string().ok();
        full.filter(|path| path.len() <= LONGEST_PATH && is_plain(path))
            .unwrap_or_else(|| format!("/proc/{}/fd/{}/{SOCKET}", std::process::id(), self.handle.as_raw_fd()))
    }
}

/// One replica's address, which is kept for it until this is dropped.
pub struct PrivatePort {
    port: u16,
    _lock: Lock,
    key: Option<String>,
    socket: Option<SocketFolder>,
}

/// Holds the sockets of all of a service's replicas.
pub fn folder(job_folder: &Path) -> PathBuf {
    job_folder.join("sockets")
}

impl PrivatePort {
    /// `key` is a random secret, for a service that has a token.
    pub fn take(service: &ServiceConfig, key: Option<&str>) -> io::Result<Self> {
        let ((port, lock), spec) = (locks::take_port()?, &service.record.spec);
        let role = spec.full_roles().swap_remove(0).1;
        let mut texts = role.command.iter().flat_map(|it| it.parts()).chain(role.env.values());
        let takes_socket = spec.model_server().is_some() || texts.any(|text| text.contains("%socket%"));
        let is_relayed = !takes_socket && key.is_some() && role.image.is_some();
        let make_folder = || -> io::Result<_> {
            let parent = folder(&service.home.job(service.record.summary.id));
            fs::create_dir_all(&parent)?;
            let folder = tempfile::Builder::new().prefix("").tempdir_in(parent)?;
            Ok(SocketFolder { handle: File::open(&folder)?, folder, is_relayed })
        };
        let socket = (takes_socket || is_relayed).then(make_folder).transpose()?;
        Ok(Self { port, _lock: lock, key: key.filter(|_| socket.is_none()).map(String::from), socket })
    }

    /// For the proxy.
    pub fn address(&self) -> Address {
        match (&self.socket, &self.key) {
            (Some(folder), _) => Address::Socket(folder.socket().into()),
            (None, Some(key)) => Address::SignedPort(self.port, key.clone()),
            (None, None) => Address::Port(self.port),
        }
    }

    /// Where its command is to listen, in the user's terms.
    pub fn as_told(&self) -> &'static str {
        if self.socket.as_ref().is_some_and(|it| !it.is_relayed) { "%socket%" } else { "$HOST and $PORT" }
    }

    /// The replica that listens here, with the resources of member `slot`.
    pub fn launch(&self, service: &ServiceConfig, slot: usize, name: &str) -> io::Result<Launch> {
        let Some(socket) = &self.socket else {
            let mut launch = service.planner().replica(slot, name, self.port);
            launch.config.port_key.clone_from(&self.key);
            return Ok(launch);
        };
        let (mut service, is_contained) = (service.clone(), service.record.spec.full_roles()[0].1.image.is_some());
        let path = if is_contained { format!("{FOLDER_IN_CONTAINERS}/{SOCKET}") } else { socket.socket() };
        let (spec, host) = (Arc::make_mut(&mut service.record.spec), "127.0.0.1");
        let values = Variables::from([("socket".into(), path.clone()), ("host".into(), host.into())]);
        let is_model = spec.model_server().is_some();
        spec.env.entry("HOST".into()).or_insert(host.into());
        spec.env.extend(is_model.then(|| (SOCKET_VARIABLE.into(), path.clone())));
        let roles = spec.roles.values_mut().map(|role| (&mut role.command, &mut role.env));
        for (command, variables) in roles.chain([(&mut spec.command, &mut spec.env)]) {
            *command = command.as_ref().map(|command| command.filled(&values));
            variables.values_mut().for_each(|value| *value = fill(value, &values));
        }
        // The job may have been stored by another installation, whose server need not behave as this one expects.
        if let (Some(Command::Arguments(arguments)), true) = (&mut spec.command, is_model && !is_contained) {
            let package = stoker_attach::agent::package().map_err(io::Error::other)?;
            arguments[1] = package.join(MODEL_SERVER).display().to_string();
        }

        let mut launch = service.planner().replica(slot, name, self.port);
        if let Some(container) = &mut launch.config.container {
            container.port = None;
            let source = socket.folder.path().into();
            container.mounts.push(Mount { source, target: FOLDER_IN_CONTAINERS.into(), writable: true });
            if socket.is_relayed {
                relay::put_before(&mut launch.config.command, &mut container.mounts, &path, self.port)?;
            }
        }
        Ok(launch)
    }
}
