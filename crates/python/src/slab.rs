//! Shared batch memory. The pool is only used under the GIL, which a fork also holds.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use pyo3::prelude::*;
use stoker_recipes::slab;

#[pyclass]
#[derive(Default)]
pub struct Pool(slab::Pool);

#[pymethods]
impl Pool {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn lease(&mut self, length: usize) -> PyResult<Lease> {
        Ok(Lease(self.0.lease(length)?))
    }

    fn receive(&mut self, descriptor: RawFd) -> PyResult<Lease> {
        // SAFETY: the agent has just received this descriptor, and gives it up.
        Ok(Lease(self.0.receive(unsafe { OwnedFd::from_raw_fd(descriptor) })?))
    }
}

#[pyclass(frozen, weakref)]
pub struct Lease(slab::Lease);

#[pymethods]
impl Lease {
    #[getter]
    fn address(&self) -> usize {
        self.0.address() as usize
    }

    #[getter]
    fn can_be_shared(&self) -> bool {
        self.0.can_be_shared()
    }

    fn share(&self) -> Option<RawFd> {
        self.0.share().map(|file| file.as_raw_fd())
    }

    fn export(&self) -> Option<RawFd> {
        self.0.export().map(|file| file.as_raw_fd())
    }
}

/// Asks for huge pages in a fresh allocation, where faulting in small ones would cost more than filling them.
#[pyfunction]
pub fn prefer_huge_pages(address: usize, length: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, end) = (address.next_multiple_of(HUGE_PAGE), (address + length) / HUGE_PAGE * HUGE_PAGE);
    if start < end {
        // SAFETY: this advice never changes the contents of memory.
        unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_HUGEPAGE) };
    }
}
