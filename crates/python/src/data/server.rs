//! A worker's end of its link.

use std::io::{self, BufRead, BufReader, BufWriter};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::host::PythonHost;
use super::parts::{Operator, steps_of};

const BUFFER_BYTES: usize = 32 << 10;

#[pyclass(frozen)]
pub struct Server(stoker_pipeline::Server);

#[pymethods]
impl Server {
    #[new]
    fn new(steps: &str, operators: Vec<Option<Bound<Operator>>>, runner: Py<PyAny>) -> PyResult<Self> {
        Ok(Self(stoker_pipeline::Server { steps: steps_of(steps, operators)?, host: PythonHost::new(runner, None) }))
    }

    /// Answers one request on a socket, and says whether there was one.
    fn serve(&self, py: Python, socket: RawFd) -> io::Result<bool> {
        // SAFETY: the caller keeps the descriptor open, and it is not closed here.
        let socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(socket) });
        py.detach(|| {
            let mut input = BufReader::with_capacity(BUFFER_BYTES, &*socket);
            if input.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.0.serve(&mut input, &mut BufWriter::with_capacity(BUFFER_BYTES, &*socket)).map(|()| true)
        })
    }

    fn answer<'py>(&self, py: Python<'py>, mut request: &[u8]) -> io::Result<Bound<'py, PyBytes>> {
        let mut reply = Vec::new();
        py.detach(|| self.0.serve(&mut request, &mut reply))?;
        Ok(PyBytes::new(py, &reply))
    }
}

/// Has the kernel kill this process when the thread that forked it ends.
#[pyfunction]
pub fn die_with_parent() {
    // SAFETY: this only sets an attribute of the process.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}
