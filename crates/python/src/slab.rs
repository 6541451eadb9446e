//! Shared batch memory. A pool is only locked under the GIL, which a fork also holds. Whatever maps, copies or frees
//! many pages runs without it.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stoker_recipes::slab;

/// Taking the GIL back can mean a wait of 5 ms, so less than this is copied and mapped with it.
const WORTH_DETACHING: usize = 256 << 10;

fn drop_detached(value: impl Send) {
    Python::try_attach(|py| py.detach(|| drop(value)));
}

fn with_pages<T: Send>(py: Python, bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    if bytes < WORTH_DETACHING { work() } else { py.detach(work) }
}

/// Dropping it in the process that made it frees its memory.
#[pyclass(frozen, weakref)]
pub struct Pool {
    slabs: Mutex<slab::Pool>,
    maker: u32,
}

impl Pool {
    fn change<T>(&self, change: impl FnOnce(&mut slab::Pool) -> T) -> T {
        let mut slabs = self.slabs.lock().unwrap();
        let (result, discarded) = (change(&mut slabs), slabs.take_discarded());
        drop(slabs);
        if !discarded.is_empty() {
            drop_detached(discarded);
        }
        result
    }

    fn is_inherited(&self) -> bool {
        self.maker != std::process::id()
    }
}

#[pymethods]
impl Pool {
    #[new]
    fn new() -> Self {
        Self { slabs: Mutex::default(), maker: std::process::id() }
    }

    fn lease(&self, py: Python, length: usize, may_pack: bool) -> PyResult<Lease> {
        let lease = self.change(|slabs| if may_pack { slabs.lease(length) } else { slabs.lease_unpacked(length) })?;
        with_pages(py, length, || lease.populate());
        Ok(lease.into())
    }

    fn receive(&self, descriptor: RawFd) -> PyResult<Lease> {
        // SAFETY: the agent has just received this descriptor, and gives it up.
        let file = unsafe { OwnedFd::from_raw_fd(descriptor) };
        Ok(self.change(|slabs| slabs.receive(file))?.into())
    }

    fn end_batch(&self, prefetched: u64) {
        self.change(|slabs| slabs.end_batch(prefetched));
    }

    fn end_pass(&self) {
        if !self.is_inherited() {
            self.change(slab::Pool::end_pass);
        }
    }

    #[getter]
    fn held(&self) -> usize {
        self.change(|slabs| slabs.held())
    }

    #[getter]
    fn is_short_of_descriptors(&self) -> bool {
        self.change(|slabs| slabs.is_short_of_descriptors())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.change(slab::Pool::clear);
        }
    }
}

/// It is `None` only while it is being dropped.
#[pyclass(frozen)]
pub struct Lease(Option<slab::Lease>);

impl From<slab::Lease> for Lease {
    fn from(lease: slab::Lease) -> Self {
        Self(Some(lease))
    }
}

impl Lease {
    fn inner(&self) -> &slab::Lease {
        self.0.as_ref().expect("not dropped")
    }
}

#[pymethods]
impl Lease {
    #[getter]
    fn address(&self) -> usize {
        self.inner().address() as usize
    }

    #[getter]
    fn offset(&self) -> usize {
        self.inner().range().start
    }

    #[getter]
    fn length(&self) -> usize {
        self.inner().range().len()
    }

    #[getter]
    fn inode(&self) -> u64 {
        self.inner().inode()
    }

    #[getter]
    fn is_packed(&self) -> bool {
        self.inner().is_packed()
    }

    #[getter]
    fn descriptor(&self) -> Option<RawFd> {
        self.inner().descriptor().map(|file| file.as_raw_fd())
    }

    fn whole(&self) -> Self {
        self.inner().whole().into()
    }

    fn part(&self, offset: usize, length: usize) -> PyResult<Self> {
        let part = self.inner().part(offset..offset.saturating_add(length));
        part.map(Self::from).ok_or_else(|| PyValueError::new_err("a tensor lies outside its batch memory"))
    }

    /// Copies its length of bytes from `source`.
    fn fill(&self, py: Python, source: usize) {
        let length = self.length();
        // SAFETY: the agent passes the memory of a storage of this length, which it holds meanwhile, to a new lease.
        with_pages(py, length, || unsafe { self.inner().address().copy_from(source as *const u8, length) });
    }

    fn share(&self) -> Option<RawFd> {
        self.inner().share().map(|file| file.as_raw_fd())
    }

    fn export(&self) -> Option<RawFd> {
        self.inner().export().map(|file| file.as_raw_fd())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(lease) = self.0.take().filter(slab::Lease::is_slow_to_drop) {
            drop_detached(lease);
        }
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
