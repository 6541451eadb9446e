//! Connections to workers: a socket to a process, or calls to Ray.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use stoker_pipeline::step::Place;
use stoker_pipeline::{Link, Progress};

use super::gate;

pub fn start(starter: &Bound<PyAny>, place: Place) -> PyResult<Box<dyn Link>> {
    if place == Place::Ray {
        return Ok(Box::new(Ray {
            call: starter.getattr("call_ray")?.unbind(),
            request: Vec::new(),
            reply: Cursor::default(),
        }));
    }
    let (socket, board): (RawFd, RawFd) = starter.call_method0("start_process")?.extract()?;
    // SAFETY: the starter has just received both descriptors, and gives them up.
    Ok(Box::new(unsafe {
        Process { socket: UnixStream::from_raw_fd(socket), board: Arc::new(Board(File::from_raw_fd(board))) }
    }))
}

struct Process {
    socket: UnixStream,
    board: Arc<Board>,
}

/// Shared words, which `stoker.data._workers.processes` lays out: the step plus one, the sample, and then how it ended.
struct Board(File);

impl Progress for Board {
    fn position(&self) -> Option<(usize, usize)> {
        let mut words = [[0; 8]; 2];
        self.0.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let [step, sample] = words.map(|word| u64::from_ne_bytes(word) as usize);
        Some((step.checked_sub(1)?, sample))
    }

    fn fate(&self) -> Option<String> {
        // Its parent writes this on finding it dead.
        (0..50).find_map(|_| {
            std::thread::sleep(Duration::from_millis(5));
            let mut text = [0; 48];
            self.0.read_exact_at(&mut text, 16).ok()?;
            Some(String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()).filter(|text| !text.is_empty())
        })
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl Write for Process {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link for Process {
    fn progress(&self) -> Option<Arc<dyn Progress>> {
        Some(self.board.clone())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Closing is not enough if a fork has copied the descriptor.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

struct Ray {
    call: Py<PyAny>,
    request: Vec<u8>,
    reply: Cursor<Vec<u8>>,
}

impl Read for Ray {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reply.read(buffer)
    }
}

impl Write for Ray {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let request = std::mem::take(&mut self.request);
        let call = |py: Python| {
            self.call
                .call1(py, (PyBytes::new(py, &request),))?
                .extract::<&[u8]>(py)
                .map(<[u8]>::to_vec)
                .map_err(PyErr::from)
        };
        self.reply = Cursor::new(gate::enter(|py| call(py).map_err(|error| error.to_string().into()))?);
        Ok(())
    }
}

impl Link for Ray {
    fn progress(&self) -> Option<Arc<dyn Progress>> {
        None
    }
}
