//! Safe wrappers over the signal calls. Real-time signals have no names, so these take numbers.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Duration;

use libc::{c_int, pid_t};

/// Some signals.
#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    /// Every one.
    pub fn all() -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: the call fills the set.
        unsafe {
            libc::sigfillset(set.as_mut_ptr());
            Self(set.assume_init())
        }
    }

    /// Just one.
    pub fn only(signal: c_int) -> Self {
        let mut set = Self::all();
        // SAFETY: the set is initialized.
        unsafe {
            libc::sigemptyset(&mut set.0);
            libc::sigaddset(&mut set.0, signal);
        }
        set
    }

    /// Changes this thread's mask, `how` being `SIG_BLOCK`, `SIG_UNBLOCK` or `SIG_SETMASK`, and gives the old one.
    pub fn mask(self, how: c_int) -> Self {
        let mut old = self;
        // SAFETY: both sets are initialized.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut old.0) };
        old
    }

    /// A descriptor that is readable while one of these signals, which are blocked, is pending.
    pub fn descriptor(self) -> io::Result<OwnedFd> {
        // SAFETY: the set is initialized, and the new descriptor has no other owner.
        unsafe {
            let descriptor = libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC);
            if descriptor < 0 { Err(io::Error::last_os_error()) } else { Ok(OwnedFd::from_raw_fd(descriptor)) }
        }
    }

    /// Takes one of these signals, which are blocked, and gives it with its sender.
    pub fn take(self, timeout: Option<Duration>) -> Option<(c_int, pid_t)> {
        let timeout = timeout.map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: the pointers are valid or null, and zeros are a valid `siginfo_t`.
        unsafe {
            let signal =
                libc::sigtimedwait(&self.0, info.as_mut_ptr(), timeout.as_ref().map_or(std::ptr::null(), |it| it));
            (signal > 0).then(|| (signal, info.assume_init().si_pid()))
        }
    }
}

/// Whether a signal is ignored or has its default action. This program installs no handlers.
#[derive(Clone, Copy)]
pub struct Disposition(c_int, libc::sighandler_t);

impl Disposition {
    /// Gives `signal` its default action, and returns what it had.
    pub fn reset(signal: c_int) -> Self {
        // SAFETY: no handler is involved.
        Self(signal, unsafe { libc::signal(signal, libc::SIG_DFL) })
    }

    pub(crate) fn restore(self) {
        // SAFETY: as above.
        unsafe { libc::signal(self.0, self.1) };
    }
}

/// Signals a process, if it is still there.
pub fn send(process: pid_t, signal: c_int) {
    // SAFETY: no memory is involved.
    unsafe { libc::kill(process, signal) };
}

/// Takes a blocked signal's default action: stops until continued, or dies.
pub(crate) fn suffer(signal: c_int) {
    Disposition::reset(signal);
    // SAFETY: no memory is involved.
    unsafe { libc::raise(signal) };
    SignalSet::only(signal).mask(libc::SIG_UNBLOCK).mask(libc::SIG_SETMASK);
}

/// Programs that this one starts inherit this, apart from SIGPIPE's.
pub fn ignore(signal: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}
