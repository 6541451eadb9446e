//! Takes the place of CUDA's libraries, and sends their work to a GPU server.
//!
//! This one library exports the functions of them all, so that they share one state. `api` has those functions.
//! `session` has the connection, and what is remembered so as not to ask.

mod api;
mod binaries;
mod logs;
mod pinned;
mod ranges;
mod server;
mod session;
mod thread;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stoker_cuda_wire::status::{self, Code};

use crate::logs::tell;

const USERS_OF_PRIVATE_TABLES: &str =
    ", so neither are cuDNN, cuSOLVER, cuSPARSE, NCCL, CUPTI, or a program built without `nvcc -cudart shared`";

/// No panic unwinds out of a C function, so nothing is ever poisoned.
fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names what was asked for, the first time.
fn not_carried(what: &'static str) -> Code {
    static NAMED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    // A forked child may have inherited the lock.
    if NAMED.try_lock().map_or(true, |mut named| named.insert(what)) {
        let users = if what.ends_with("GetExportTable") { USERS_OF_PRIVATE_TABLES } else { "" };
        tell(&format!("{what} is not supported on a remote GPU{users}"));
    }
    status::NOT_SUPPORTED
}
