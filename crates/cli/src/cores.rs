//! The cores of a command that runs in a terminal.

use std::ffi::OsString;
use std::fs;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use stoker_attach::agent::RUN_VARIABLE;
use stoker_attach::channel::{Channel, Message};
use stoker_attach::report::Report;
use stoker_cores::governor::Governor;
use stoker_cores::policy::Kind;
use stoker_cores::wire::Hello;
use stoker_daemon::client::Client;
use stoker_host::usable_cores;
use stoker_model::values::Cpus;

use crate::exit::tell;

/// The script's name, if there is one among the words.
fn name_of(command: &[OsString]) -> String {
    let is_script = |word: &&OsString| Path::new(word).extension().is_some_and(|it| it == "py" || it == "sh");
    let word = command.iter().find(is_script).unwrap_or(&command[0]);
    Path::new(word).file_name().unwrap_or_default().to_string_lossy().into()
}

/// A command that names its cores joins the daemon, which is started if need be.
pub fn governor(cpus: Option<Cpus>, command: &[OsString]) -> Governor<'static> {
    let (id, range) = (std::process::id(), cpus.map_or((0, 0), |cpus| (cpus.least, cpus.most)));
    let usable = usable_cores().len() as u32;
    if range.0 > usable {
        tell(&format!("stoker: --cpus asks for at least {} cores, and there are {usable}", range.0));
    }
    let range = if range.0 < range.1 { (range.0.min(usable), range.1) } else { range };
    let kind = match range {
        (_, 0) => Kind::Guest,
        (least, most) if least == most => Kind::Steady,
        _ => Kind::Terminal,
    };
    let (job, name, started_at) = (format!("run-{id}"), name_of(command), stoker_model::now());
    let hello = Hello { job, task: "run".into(), name, kind, range, started_at, ..Hello::default() };
    // Within a job or another run, the cores have been counted already.
    let socket = (cpus.is_some() && std::env::var_os(RUN_VARIABLE).is_none()).then(|| {
        let socket = Client::new().and_then(|client| client.cores_socket());
        socket.inspect_err(|diagnostic| tell(&format!("stoker: not sharing cores with other jobs: {diagnostic}"))).ok()
    });
    let mut governor = Governor::new(hello, socket.flatten(), None);
    governor.adopt(id as libc::pid_t);
    governor
}

/// Hears the agent and carries out the grants, until `has_ended` is set and the channel is closed.
pub fn attend(folder: &Path, channel: &Channel, governor: &mut Governor, report: &mut Report, has_ended: &AtomicBool) {
    loop {
        let sources = [channel.as_fd()].into_iter().chain(governor.descriptor());
        let mut sources: Vec<_> = sources.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let _ = poll(&mut sources, governor.due().saturating_duration_since(Instant::now()).try_into().ok().as_ref());
        let is_last = has_ended.load(Ordering::SeqCst);
        for message in channel.messages() {
            governor.hear(&message);
            if matches!(message, Message::AskForReport) {
                let draft = folder.join("report.draft");
                let _ = fs::write(&draft, report.text()).and_then(|()| fs::rename(draft, folder.join("report.txt")));
            }
            report.add(message);
        }
        if is_last {
            return;
        }
        governor.turn(Some(channel));
    }
}
