//! Native threads enter Python through here, so that none is inside it when the interpreter shuts down.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use stoker_diagnostic::Diagnostic;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

static CLOSED: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

struct Visit;

impl Drop for Visit {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

pub fn enter<T>(work: impl FnOnce(Python) -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
    INSIDE.fetch_add(1, SeqCst);
    let _visit = Visit;
    if CLOSED.load(SeqCst) { Err("Python is exiting".into()) } else { Python::attach(work) }
}

/// Lets no more threads in, and waits a little for those that are inside.
#[pyfunction]
pub fn leave_python(py: Python) {
    CLOSED.store(true, SeqCst);
    let deadline = Instant::now() + LONGEST_WAIT;
    py.detach(|| {
        while INSIDE.load(SeqCst) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}
