//! What CUDA keeps for each thread.

use std::cell::{Cell, RefCell};

use stoker_cuda_wire::status::{self, Status};

/// What is between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u64,
    pub stream: u64,
}

thread_local! {
    pub static DEVICE: Cell<usize> = const { Cell::new(0) };
    /// The devices of the contexts under the current one.
    pub static PUSHED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    pub static CONFIGURATIONS: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
    pub static LAST_ERROR: Cell<Status> = const { Cell::new(Ok(())) };
    /// Only remembered: the server's captures forbid nothing.
    pub static CAPTURE_MODE: Cell<u32> = const { Cell::new(0) };
    /// How many deferred failures this thread knows of. It starts with those from before its first call.
    pub static FAILURES_SEEN: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The runtime's functions keep their last error.
pub fn finish(function: &str, result: Status) -> Status {
    if result.is_err_and(|code| code != status::NOT_READY) && function.trim_start_matches('_').starts_with("cuda") {
        LAST_ERROR.set(result);
    }
    result
}
