//! What a client's kernels print. The driver writes it to the worker's standard output, and it belongs to the client.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

/// In one reply. The rest goes with the next.
const MOST_BYTES: u64 = 64 << 20;

pub struct Printed {
    file: File,
    taken: u64,
}

impl Printed {
    /// Takes the place of standard output. Unlike a pipe, it never makes the driver wait.
    pub fn capture() -> io::Result<Self> {
        let file = File::from(memfd_create("stoker-printed", MemfdFlags::CLOEXEC)?);
        rustix::stdio::dup2_stdout(&file)?;
        Ok(Self { file, taken: 0 })
    }

    /// What is new.
    pub fn take(&mut self) -> io::Result<Vec<u8>> {
        // SAFETY: null asks for all of C's streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let mut bytes = vec![0; self.file.metadata()?.len().saturating_sub(self.taken).min(MOST_BYTES) as usize];
        if !bytes.is_empty() {
            self.file.read_exact_at(&mut bytes, self.taken)?;
            self.taken += bytes.len() as u64;
            fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.taken)?;
        }
        Ok(bytes)
    }
}
