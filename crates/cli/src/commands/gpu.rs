use std::path::{Path, PathBuf};
use std::{env, fs, io};

use stoker_cuda_server::Settings;
use stoker_cuda_server::listener::{self, Listener};
use stoker_cuda_wire::greeting::{self, Greeting};
use stoker_cuda_wire::handshake::Secret;
use stoker_diagnostic::Diagnostic;
use stoker_host::format_size;
use stoker_host::gpu_server::{Address, TOKEN_VARIABLE};

use crate::exit::{Exit, tell};
use crate::output;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
/// Whoever can reach a server can guess at its token as fast as it answers.
const SHORTEST_TOKEN: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lend this machine's GPUs to whoever has STOKER_GPU_TOKEN, who can then run any GPU code here (experimental)
    Serve {
        /// HOST:PORT, such as 0.0.0.0:7878 for other machines, or unix:PATH for shared memory on this one
        #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
        listen: Address,
        /// The most that a client may allocate on each GPU, such as 8G
        #[arg(long, value_name = "SIZE", value_parser = parse_quota, allow_negative_numbers = true)]
        memory: Option<u64>,
    },
    /// Show a server's GPUs, its clients and their memory
    Status {
        /// The server's HOST:PORT or unix:PATH
        #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
        gpu_server: Address,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

fn parse_quota(text: &str) -> Result<u64, Diagnostic> {
    let bytes = stoker_host::parse_size(text)?;
    if bytes < 1 << 20 { Err("expected at least 1M; a size needs a unit, as in 8G".into()) } else { Ok(bytes) }
}

pub fn gpu(command: Command) -> Result<(), Exit> {
    match command {
        Command::Serve { listen, memory } => serve(&listen, memory),
        Command::Status { gpu_server, json } => {
            let mut greeting = greeting::status(&gpu_server.to_string()).map_err(|error| Exit::new(1, error))?;
            greeting.devices.iter_mut().for_each(|device| device.attributes.clear());
            if json { output::json(&greeting) } else { output::write(describe(&greeting).as_bytes()) }
        }
    }
}

/// Fails unless a server answers. A run or a task asks this before its command starts.
pub fn probe(address: &Address) -> Result<(), Diagnostic> {
    greeting::status(&address.to_string()).map(drop)
}

/// Makes this server's, and deletes those of servers that have gone.
fn clients_folder(parent: &Path) -> io::Result<PathBuf> {
    let own = parent.join(std::process::id().to_string());
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.path() == own || !Path::new("/proc").join(entry.file_name()).exists() {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    fs::create_dir_all(&own).map(|()| own)
}

fn serve(address: &Address, quota: Option<u64>) -> Result<(), Exit> {
    let hint =
        format!("give the server and its clients one secret, as in `export {TOKEN_VARIABLE}=$(openssl rand -hex 16)`");
    let secret = Secret::from_environment().map_err(|error| Diagnostic::new(error.to_string()).hint(hint.clone()))?;
    let found =
        listener::probe().and_then(|it| if it.devices.is_empty() { Err("found no GPU".into()) } else { Ok(it) });
    let greeting = found
        .map_err(|why| Diagnostic::unavailable(why).hint("run this where the GPU is; `nvidia-smi` should list it"))?;
    let listener =
        Listener::bind(address).map_err(|error| Diagnostic::unavailable(format!("--listen {address}: {error}")))?;
    if !listener.is_local() && env::var_os(TOKEN_VARIABLE).unwrap_or_default().len() < SHORTEST_TOKEN {
        let why = format!("to serve other machines, {TOKEN_VARIABLE} needs at least {SHORTEST_TOKEN} characters");
        return Err(Diagnostic::new(why).hint(hint).into());
    }
    let private = |error: io::Error| Diagnostic::unavailable(error).hint("set STOKER_HOME to a folder of your own");
    let parent = stoker_host::state_folder().map_err(private)?.join("gpu-clients");
    let clients = clients_folder(&parent).map_err(|error| Diagnostic::unavailable(parent.display()).source(error))?;
    let names = Vec::from_iter(greeting.devices.iter().map(|device| device.name.as_str())).join(", ");
    let reach = if listener.is_local() { "this machine only" } else { "other machines, over TLS" };
    tell(&format!(
        "stoker: serving {names} to {reach} (experimental). A client with the token can run any GPU code here."
    ));
    output::line(&listener.address)?;
    let cache = stoker_host::cache_folder().map(|folder| folder.join("kernels-1"));
    listener.serve(secret, Settings { quota, cache }, &clients)
}

fn describe(greeting: &Greeting) -> String {
    let mut devices = vec![["GPU", "NAME", "MEMORY", "ALLOCATED", "QUOTA"].map(String::from)];
    for (index, device) in greeting.devices.iter().enumerate() {
        let [memory, allocated] = [device.memory, greeting.allocated(device)].map(format_size);
        devices.push([
            index.to_string(),
            device.name.clone(),
            memory,
            allocated,
            greeting.quota.map_or("none".into(), format_size),
        ]);
    }
    let mut clients = vec![["CLIENT", "PID", "HOST", "FROM", "OVER", "MEMORY"].map(String::from)];
    for client in greeting.clients.iter().cloned() {
        let held = greeting.devices.iter().enumerate().filter_map(|(index, device)| {
            client.memory.get(&device.uuid).map(|&bytes| format!("{} on {index}", format_size(bytes)))
        });
        let (memory, program) = (Vec::from_iter(held).join(", "), client.program);
        clients.push([program.name, program.pid.to_string(), program.host, client.address, client.transport, memory]);
    }
    let clients = if greeting.clients.is_empty() { "No clients.\n".into() } else { output::table(&clients, None) };
    format!("{}\n{clients}", output::table(&devices, None))
}
