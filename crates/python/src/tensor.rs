//! What a tensor adds to its image's recipe.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stoker_kernels::image::{Rect, tensor};

#[pyclass(frozen)]
pub struct Elements(pub Arc<tensor::Elements>);

#[pymethods]
impl Elements {
    #[new]
    fn new(size: usize, bytes: &[u8]) -> PyResult<Self> {
        let elements = tensor::Elements::new(size, bytes.to_vec());
        elements.map(|it| Self(Arc::new(it))).ok_or_else(|| PyValueError::new_err("not 256 elements for each channel"))
    }
}

#[pyclass(frozen)]
pub struct Patch(pub Arc<tensor::Patch>);

#[pymethods]
impl Patch {
    #[new]
    fn new(x: u16, y: u16, width: u16, height: u16, values: &[u8]) -> Self {
        let rect = Rect { x: x.into(), y: y.into(), width: width.into(), height: height.into() };
        Self(Arc::new(tensor::Patch { rect, values: values.to_vec() }))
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
