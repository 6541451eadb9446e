//! Starts a task's command as its submitter's shell would have.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{MemfdFlags, Mode, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit, umask};
use stoker_attach::agent::Attachment;
use stoker_attach::signals::{Disposition, SignalSet};
use stoker_cores::governor::Governor;
use stoker_diagnostic::Diagnostic;
use stoker_host::gpu_server::Address;
use stoker_host::proc::memory_kills;
use stoker_model::status::Outcome;

use crate::launch::{LIMITS, TaskConfig};
use crate::private_port::signed::close_ports;
use crate::remote_gpu::{self, Probe};

pub struct Started {
    pub process: libc::pid_t,
    /// Both of its streams, so that their order is kept.
    pub output: PipeReader,
    pub memory_kills: u64,
}

/// Fails with a shell's exit code, and the reason.
pub fn start(
    config: &TaskConfig,
    attachment: Option<&Attachment>,
    elastic: Option<&Governor>,
    probe: Probe,
) -> Result<Started, (i32, Diagnostic)> {
    let fault = |error| (Outcome::FAULT, error);
    std::env::set_current_dir(&config.folder)
        .map_err(|error| fault(Diagnostic::new(format!("the folder {}", config.folder.display())).source(error)))?;
    let server = config.gpu_server.as_deref().map(str::parse::<Address>).transpose();
    let server = server.map_err(|why| fault(Diagnostic::new(why).context("gpu_server")))?;
    config.port_key.as_deref().map_or(Ok(()), close_ports).map_err(fault)?;
    let command = match &config.container {
        Some(container) => container
            .create(config, attachment, elastic, server.as_ref().zip(Some(probe)))
            .map_err(|error| fault(Diagnostic::from(error).context("docker")))?,
        None => {
            let mut command = Command::new(&config.command[0]);
            attachment.inspect(|attachment| attachment.apply(&mut command));
            let remote = server.as_ref().map(|address| remote_gpu::checked_variables(address, probe)).transpose();
            command.envs(remote.map_err(fault)?.into_iter().flatten());
            command.args(&config.command[1..]).envs(elastic.iter().flat_map(|governor| governor.variables()));
            command
        }
    };
    let program = command.get_program().display().to_string();
    spawn(command, config).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => (127, Diagnostic::new(format!("{program}: command not found"))),
        _ => (126, Diagnostic::new(program).source(error)),
    })
}

fn spawn(mut command: Command, config: &TaskConfig) -> io::Result<Started> {
    let input = config.input.as_ref().map_or(Ok(Stdio::null()), |text| {
        let file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
        file.write_all_at(text.as_bytes(), 0).map(|()| file.into())
    });
    let (output, writer) = io::pipe()?;
    fcntl_setfl(&output, OFlags::NONBLOCK)?;
    let mask = Mode::from_bits_truncate(config.umask);
    let limits = LIMITS.map(|(name, resource)| Some((resource, *config.limits.get(name)?)));
    let blocking = if config.is_shielded { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    let supervisor = std::process::id();
    let prepare = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if std::os::unix::process::parent_id() != supervisor {
            return Err(io::ErrorKind::NotFound.into());
        }
        umask(mask);
        for (resource, wanted) in limits.into_iter().flatten() {
            let maximum = getrlimit(resource).maximum;
            let _ = setrlimit(resource, Rlimit { current: wanted.into_iter().chain(maximum).min(), maximum });
        }
        // The daemon may have been started under `nohup`, or by a shell that ignored SIGINT for it.
        for signal in 1..32 {
            Disposition::reset(signal);
        }
        SignalSet::all().mask(blocking);
        Ok(())
    };
    command.stdin(input?).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    // SAFETY: `prepare` makes only system calls.
    let process = unsafe { command.pre_exec(prepare) }.spawn()?.id() as libc::pid_t;
    Ok(Started { process, output, memory_kills: memory_kills() })
}
