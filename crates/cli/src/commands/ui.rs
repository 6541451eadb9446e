use stoker_daemon::client::{Client, Method};
use stoker_model::api::{Listen, Listener};
use stoker_model::values::Endpoint;

use crate::exit::{Exit, tell};
use crate::output;

const PATH: &str = "/v1/daemon/listener";

#[derive(clap::Args)]
pub struct Arguments {
    /// The address of the dashboard and the API [default: the last one, or a free port of 127.0.0.1]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Endpoint>,
    /// Stop listening, and forget the token
    #[arg(long, conflicts_with = "listen")]
    off: bool,
}

pub fn ui(arguments: &Arguments) -> Result<(), Exit> {
    let client = Client::new()?;
    if arguments.off {
        return Ok(client.request(Method::DELETE, PATH, Vec::new()).map(drop)?);
    }
    let Listener { address, token } =
        client.send(Method::PUT, PATH, &Listen { listen: arguments.listen.map(|endpoint| endpoint.0) })?;
    let host = match address.ip().is_unspecified() {
        true => format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), address.port()),
        false => address.to_string(),
    };
    output::line(format!("http://{host}/?token={token}"))?;
    if !address.ip().is_loopback() {
        tell(
            "stoker: this is not encrypted, and whoever sees the token can run commands as you; an SSH tunnel is safer",
        );
    } else if std::env::var_os("SSH_CONNECTION").is_some() {
        tell(&format!("stoker: to open it on your own machine, run `ssh -L {0}:{address} HOST` there", address.port()));
    }
    Ok(())
}
