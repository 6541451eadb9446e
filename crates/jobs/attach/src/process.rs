//! Runs a command as a child that behaves, to the shell and to signals, as if it had been started directly.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, c_int, pid_t};
use rustix::process::{DumpableBehavior, set_dumpable_behavior, set_parent_process_death_signal};

use crate::signals::{self, Disposition, SignalSet};
use crate::witness::Witness;

/// Makes the command inherit how this process treats `signal`, which from now on has its default action here.
fn hand_down(command: &mut Command, signal: c_int) {
    let inherited = Disposition::reset(signal);
    let restore = move || {
        inherited.restore();
        Ok(())
    };
    // SAFETY: `signal` may be called between fork and exec.
    unsafe { command.pre_exec(restore) };
}

/// Replaces this process with the command, or says why not.
pub fn exec(mut command: Command) -> io::Error {
    // The standard library would reset it.
    hand_down(&mut command, SIGPIPE);
    command.exec()
}

/// A command that this process stands in for.
pub struct Running {
    child: pid_t,
    witness: Option<Witness>,
}

impl Running {
    /// Blocks every signal in this process for good, so call it on the main thread, before starting any other.
    pub fn start(mut command: Command) -> io::Result<Self> {
        let mask = SignalSet::all().mask(libc::SIG_BLOCK);
        hand_down(&mut command, SIGPIPE);
        // If it were ignored here, the exit status would be thrown away.
        hand_down(&mut command, SIGCHLD);
        let parent = std::process::id();
        let prepare = move || {
            // SIGKILL can't be forwarded, so the kernel is asked to.
            let _ = set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
            if std::os::unix::process::parent_id() != parent {
                signals::suffer(SIGKILL);
            }
            mask.mask(libc::SIG_SETMASK);
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?.id() as pid_t;
        Ok(Self { child, witness: Witness::start().ok() })
    }

    /// Closes this process's copies of stdin and stdout, so that a pipe's other end sees the command close its own.
    pub fn release_streams(&self) {
        use std::os::fd::AsRawFd;
        let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null") else { return };
        // A stream that was closed from the start may have lent its number to one of this process's own files.
        // SAFETY: an inherited stream is the only descriptor without close-on-exec, and nothing here owns it.
        unsafe {
            for stream in [0, 1].into_iter().filter(|&stream| libc::fcntl(stream, libc::F_GETFD) == 0) {
                libc::dup2(null.as_raw_fd(), stream);
            }
        }
    }

    /// Forwards signals, and stops whenever job control stops the command, until it ends.
    pub fn wait(mut self) -> ExitStatus {
        let (mut stop_request, mut stopped) = (None, false);
        loop {
            let Some((signal, sender)) = SignalSet::all().take(None) else { continue };
            if signal != SIGCHLD && !self.already_has(signal) && sender != self.child {
                signals::send(self.child, signal);
            }
            match signal {
                SIGTSTP | SIGTTIN | SIGTTOU => stop_request = Some(signal),
                SIGCONT => stop_request = None,
                _ => {}
            }
            while let Some(status) = self.next_change() {
                if status.code().is_some() || status.signal().is_some() {
                    return status;
                }
                stopped = !status.continued();
            }
            // A debugger that stops only the command will continue only the command, so that is no reason to stop.
            if let Some(signal) = stop_request.take_if(|_| stopped) {
                signals::suffer(signal);
            }
        }
    }

    fn already_has(&mut self, signal: c_int) -> bool {
        let answer = self.witness.as_mut().and_then(|witness| witness.also_got(signal));
        if answer.is_none() {
            self.witness = None;
        }
        // SAFETY: no memory is involved.
        answer == Some(true) && unsafe { libc::getpgid(self.child) == libc::getpgrp() }
    }

    fn next_change(&self) -> Option<ExitStatus> {
        let mut status = 0;
        // SAFETY: `status` is valid to write.
        let changed =
            unsafe { libc::waitpid(self.child, &mut status, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) };
        (changed == self.child).then(|| ExitStatus::from_raw(status))
    }
}

/// Ends this process as the command ended: with its code, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core dump of this process would overwrite the command's.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        signals::suffer(signal);
    }
    std::process::exit(exit_code(status))
}

/// As a shell gives it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
