//! Reused pages for the temporaries of a fetch.

use std::sync::LazyLock;

use pyo3::prelude::*;

/// The most free memory that a process keeps. A loader's processes together keep at most an eighth of all there is.
const MOST_BYTES: usize = 512 << 20;

#[pyclass(frozen)]
pub struct PageReuse(stoker_host::PageReuse);

#[pymethods]
impl PageReuse {
    #[new]
    fn new(processes: usize) -> Self {
        static MEMORY: LazyLock<usize> = LazyLock::new(|| stoker_host::total_memory().unwrap_or(0) as usize);
        Self(stoker_host::PageReuse::new(MOST_BYTES.min(*MEMORY / 8 / processes.max(1))))
    }

    /// `fetch(fetcher, index)`. Ctrl-C can't come between the call and its clean-up here, as it could in Python.
    fn call<'py>(
        &self,
        fetch: &Bound<'py, PyAny>,
        fetcher: &Bound<'py, PyAny>,
        index: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.0.during(|| fetch.call1((fetcher, index)))
    }

    fn start_other_work(&self) {
        self.0.start_other_work();
    }

    fn take_reused(&self, least: usize) -> usize {
        self.0.take_reused(least)
    }
}
