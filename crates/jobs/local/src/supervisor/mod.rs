//! The small process that stands over each task: it keeps the log, enforces the limits, ends every descendant, and
//! records the outcome. It needs no daemon. All signals are blocked in it from the start.

mod command;
mod watch;

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io;
use std::time::Duration;

use rustix::process::{getpid, set_child_subreaper, set_parent_process_death_signal, setsid};
use stoker_attach::agent::{Attachment, Settings};
use stoker_attach::processes::{MARK_VARIABLE, REPLICA_NAME, SUPERVISOR_NAME, name_this_process};
use stoker_attach::signals::{Disposition, SignalSet};
use stoker_cores::governor::{Governor, Limiter};
use stoker_model::context::Environment;
use stoker_model::status::{End, Outcome};

use super::files::may_pass;
use super::launch::Launch;
use super::locks::Lock;
use super::logs::Writer;
use super::remote_gpu::Probe;

/// Replaces the whole environment. Setting each variable would search all the others first.
fn set_environment(environment: &Environment) -> io::Result<()> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let mut entries = Vec::with_capacity(environment.len() + 1);
    for (name, value) in environment {
        let entry = CString::new([name.as_bytes(), b"=", value.as_os_str().as_encoded_bytes()].concat());
        let entry = entry.ok().filter(|_| !name.is_empty() && !name.contains('=')).ok_or(rustix::io::Errno::INVAL)?;
        entries.push(entry.into_raw());
    }
    entries.push(std::ptr::null_mut());
    // SAFETY: there is only one thread, the array ends with a null, and neither it nor its strings are ever freed.
    unsafe { environ = entries.leak().as_mut_ptr() };
    Ok(())
}

/// Fails only if it has not claimed the task. `control` is the task's pipe, with its lock.
pub(crate) fn supervise(
    Launch { mut environment, config }: Launch,
    control: &File,
    spawner: u32,
    probe: Probe,
) -> io::Result<()> {
    name_this_process(if config.is_replica { REPLICA_NAME } else { SUPERVISOR_NAME });
    Disposition::reset(libc::SIGCHLD);
    let _ = setsid();
    set_child_subreaper(Some(getpid()))?;
    if config.is_replica {
        set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
        if std::os::unix::process::parent_id() != spawner {
            // The task is still unclaimed, so another supervisor will be sent.
            return Ok(());
        }
    }
    let mark = (MARK_VARIABLE.into(), config.files.mark().into());
    environment.extend([mark]);
    set_environment(&environment)?;
    let _gpus = config.gpus.iter().map(|uuid| Lock::hold(uuid, config.owner)).collect::<io::Result<Vec<_>>>()?;
    let signals = SignalSet::all().descriptor()?;
    let mut log = Writer::create(&config.files, config.log_limit)?;
    let claim = config.files.claim()?;

    let wants_agent = config.has_agent && !stoker_attach::environment::disabled();
    let mut cache_note = None;
    let attach = || {
        let settings;
        (settings, cache_note) = Settings::new(config.cache, 0);
        Attachment::new(&settings)
            .inspect_err(|error| log.write(format!("stoker: running the command as it is: {error}\n").as_bytes()))
            .ok()
    };
    let (attachment, channel) = wants_agent.then(attach).flatten().unzip();
    let limiter = config.container.as_ref().map(|it| -> Limiter { Box::new(move |bounds| it.confine(bounds)) });
    let governor = config.cores.clone().map(|(socket, hello)| Governor::new(hello, Some(socket), limiter));
    let elastic = governor.as_ref().filter(|governor| governor.is_elastic());
    let outcome = match command::start(&config, attachment.as_ref(), elastic, probe) {
        Ok(started) => watch::Watch::new(&config, started, log, channel, governor, cache_note).run(control, &signals),
        Err((code, error)) => {
            let reason = error.one_line();
            log.write(format!("stoker: {reason}\n").as_bytes());
            Outcome::new(
                End::NotStarted,
                code,
                format!("could not start: {}", reason.chars().take(500).collect::<String>()),
            )
        }
    };
    config.container.iter().for_each(|container| container.remove());
    drop(attachment);
    while claim.end(&outcome).is_err_and(|error| may_pass(&error)) {
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}
