//! The process that serves one client, whose socket is its standard input.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, thread};

use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use socket2::Socket;
use stoker_cuda_wire::arena::Arena;
use stoker_cuda_wire::call::Call;
use stoker_cuda_wire::greeting::{self, Client};
use stoker_cuda_wire::handshake::{self, Secret};
use stoker_cuda_wire::link::{BEAT, Link, Side};
use stoker_cuda_wire::message::{Malformed, Reply, Request, read_frame};
use stoker_cuda_wire::variables;

use crate::execution::Execution;
use crate::libraries::Libraries;
use crate::log::log;
use crate::printed::Printed;
use crate::settings::Settings;
use crate::{clients, devices};

/// The argument after `internal` that makes this program a worker.
pub const COMMAND: &str = "gpu-worker";
const VISIBLE_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub settings: Settings,
    pub clients: PathBuf,
    pub peer: String,
    pub is_encrypted: bool,
    pub server: u32,
}

/// Without orders, it only prints what a client would be told.
pub fn run(orders: Option<&str>) -> io::Result<()> {
    let Some(orders) = orders else {
        return writeln!(io::stdout(), "{}", serde_json::to_string(&devices::greet(&mut Libraries::default(), None))?);
    };
    let orders: Orders = serde_json::from_str(orders)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::os::unix::process::parent_id() != orders.server {
        return Ok(());
    }
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    attend(orders).or_else(|error| match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => Ok(()),
        _ => Err(error),
    })
}

/// A client tells device pointers from its own by their values. Linux scatters mappings over the top 16 TiB of a
/// process, so the driver's stay clear of any client's if more than that is taken first.
fn step_below_clients() {
    // SAFETY: a new mapping that nothing can touch.
    let _ = unsafe {
        rustix::mm::mmap_anonymous(
            std::ptr::null_mut(),
            17 << 40,
            ProtFlags::empty(),
            MapFlags::PRIVATE | MapFlags::NORESERVE,
        )
    };
}

fn attend(orders: Orders) -> io::Result<()> {
    let socket = Socket::from(io::stdin().as_fd().try_clone_to_owned()?);
    let is_unix = socket.local_addr()?.is_unix();
    let arena = Arena::create(&socket, is_unix)?;
    let secret = orders.is_encrypted.then(Secret::from_environment).transpose().map_err(io::Error::other)?;
    let mut link = handshake::link(socket, secret.as_ref(), Side::Server)?;
    let request: greeting::Request = link.receive_json()?;
    if let Some(wanted) = &request.visible {
        // SAFETY: there is only one thread.
        unsafe { env::set_var(VISIBLE_VARIABLE, devices::visible(env::var(VISIBLE_VARIABLE).ok().as_deref(), wanted)) };
    }
    // SAFETY: there is only one thread.
    unsafe { variables::adopt(&request.variables) };
    let link = Arc::new(Mutex::new(link));
    beat(link.clone())?;
    step_below_clients();
    let mut cuda = Libraries::default();
    let mut greeting = devices::greet(&mut cuda, orders.settings.quota);
    if let (Ok(greeting), None) = (&mut greeting, &request.program) {
        greeting.clients = clients::list(&orders.clients);
    }
    hold(&link).send_json(&greeting)?;
    let (Ok(greeting), Some(program)) = (greeting, request.program) else { return Ok(()) };
    let transport = match (request.shares_memory, orders.is_encrypted, is_unix) {
        (true, ..) => "shared-memory",
        (_, true, _) => "tls",
        (.., true) => "unix",
        _ => "tcp",
    };
    let (address, worker) = (orders.peer, std::process::id());
    let client =
        Client { program, address, transport: transport.into(), worker_pid: worker, memory: Default::default() };
    log(format!("{} connected", clients::title(&client)));
    clients::write(&orders.clients, &client);
    let execution = Execution::new(cuda, greeting, arena, orders.settings.cache, (orders.clients, client));
    serve(execution, &link, request.shares_memory)
}

fn hold(link: &Mutex<Link>) -> std::sync::MutexGuard<'_, Link> {
    link.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The link is free only while a call is being carried out, which is when a client needs to hear that all is well.
fn beat(link: Arc<Mutex<Link>>) -> io::Result<()> {
    let beat = move || {
        loop {
            thread::sleep(BEAT / 2);
            if link.try_lock().is_ok_and(|mut link| link.send(&[0; 4]).is_err()) {
                // The client has gone, and its kernel may never end.
                std::process::exit(0);
            }
        }
    };
    thread::Builder::new().spawn(beat).map(drop)
}

fn serve(mut execution: Execution, link: &Mutex<Link>, shares_memory: bool) -> io::Result<()> {
    const OUTSIDE: Malformed = Malformed("a transfer outside the arena");
    let (mut frame, mut out, mut failure) = (Vec::new(), Vec::new(), None);
    let mut printed = Printed::capture()?;
    loop {
        read_frame(&mut *hold(link), &mut frame)?;
        let request = Request::read(&frame)?;
        if matches!(request.call, Call::Upload | Call::Download) {
            let part = execution.arena.part(request.arguments[1].word(), request.arguments[2].word()).ok_or(OUTSIDE)?;
            if request.call == Call::Upload && !shares_memory {
                hold(link).read_exact(part)?;
            }
        }
        let answer = execution.run(&request);
        // A missing library is worth words even where the status goes straight back.
        let missing = execution.cuda.missing.take();
        if let (Err(code), None) = (&answer, &failure)
            && (!request.wants_reply || missing.is_some())
        {
            failure = Some(execution.explain(&request, *code, missing));
        }
        if request.wants_reply {
            let finished = execution.finished_transfers();
            out.clear();
            let offsets = finished.iter().map(|it| it.offset).collect();
            Reply { answer, failure: failure.take(), finished: offsets, printed: printed.take()? }.write(&mut out);
            let mut link = hold(link);
            for download in finished.iter().filter(|transfer| transfer.is_download && !shares_memory) {
                let bytes = execution.arena.part(download.offset, download.bytes).ok_or(OUTSIDE)?;
                if bytes.len() < 1 << 16 {
                    out.extend_from_slice(bytes);
                } else {
                    link.send(&std::mem::take(&mut out))?;
                    link.send(bytes)?;
                }
            }
            link.send(&out)?;
        }
    }
}
