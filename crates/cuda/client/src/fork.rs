//! Keeps a forked child away from its parent's connection.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

static DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// As with a local GPU, a child that was forked after CUDA started can't use it.
pub fn is_forked() -> bool {
    IS_FORKED.load(Ordering::Relaxed)
}

extern "C" fn in_child() {
    IS_FORKED.store(true, Ordering::Relaxed);
    // SAFETY: the child never uses the session. Its copy of the socket would keep a dead parent's memory allocated.
    unsafe { libc::close(DESCRIPTOR.swap(-1, Ordering::Relaxed)) };
}

/// Notes each fork from here on.
pub fn watch() {
    // SAFETY: the handler makes only calls that are safe after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn close_in_children(descriptor: RawFd) {
    DESCRIPTOR.store(descriptor, Ordering::Relaxed);
}
