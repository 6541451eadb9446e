//! The driver that the process has already loaded: NVIDIA's, or the client of a remote GPU.

use std::sync::Arc;

use libloading::Library;

/// A call that failed.
#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    /// There is no driver, or it is too old.
    #[error("the CUDA driver can't be used: {0}")]
    Missing(#[from] libloading::Error),
    /// With the function's name and its `CUresult`.
    #[error("{0} failed with CUDA error {1}")]
    Failed(&'static str, i32),
}

/// One device's context.
#[derive(Clone)]
pub struct Gpu {
    library: Arc<Library>,
    pub(crate) context: u64,
}

/// The address of a place that the driver reads or fills.
pub(crate) fn at<T: ?Sized>(place: &mut T) -> u64 {
    std::ptr::from_mut(place).cast::<u8>() as u64
}

impl Gpu {
    /// The one that is current on this thread.
    pub fn current() -> Result<Self, DriverError> {
        // SAFETY: loading the driver runs nothing but its own initialization.
        let mut gpu = Self { library: Arc::new(unsafe { Library::new("libcuda.so.1") }?), context: 0 };
        gpu.context = gpu.thread_context()?;
        Ok(gpu)
    }

    /// # Safety
    /// `name` takes these arguments, each a pointer or an integer, and gives a `CUresult`.
    pub(crate) unsafe fn call(&self, name: &'static str, arguments: &[u64]) -> Result<(), DriverError> {
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the caller's promise. Arguments go in registers, so a function ignores those that it doesn't take.
        let code = unsafe {
            self.library.get::<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> i32>(name.as_bytes())?(
                a, b, c, d, e, f,
            )
        };
        if code == 0 { Ok(()) } else { Err(DriverError::Failed(name, code)) }
    }

    fn thread_context(&self) -> Result<u64, DriverError> {
        let mut context = 0_u64;
        // SAFETY: it takes a place for a context.
        unsafe { self.call("cuCtxGetCurrent", &[at(&mut context)]) }.map(|()| context)
    }

    /// A thread has no context until the runtime has done work for it.
    pub(crate) fn enter(&self) -> Result<(), DriverError> {
        // SAFETY: it takes a context.
        let set = || unsafe { self.call("cuCtxSetCurrent", &[self.context]) };
        if self.thread_context()? == 0 { set() } else { Ok(()) }
    }

    /// # Safety
    /// `graph` is a `CUgraph` of this GPU.
    pub(crate) unsafe fn nodes(&self, graph: u64) -> Result<Vec<u64>, DriverError> {
        let mut count = 0_usize;
        // SAFETY: the caller's promise. The list has room for the count.
        unsafe {
            self.call("cuGraphGetNodes", &[graph, 0, at(&mut count)])?;
            let mut handles = vec![0_u64; count];
            if count > 0 {
                self.call("cuGraphGetNodes", &[graph, at(&mut handles[..]), at(&mut count)])?;
            }
            Ok(handles)
        }
    }

    /// The nodes that a stream has captured so far.
    ///
    /// # Safety
    /// `stream` is a `CUstream` of this GPU.
    pub unsafe fn captured(&self, stream: u64) -> Result<Vec<u64>, DriverError> {
        let (mut status, mut id, mut graph) = (0_u32, 0_u64, 0_u64);
        // SAFETY: the caller's promise. The rest of its arguments may be null, and the graph is the driver's.
        unsafe {
            self.call("cuStreamGetCaptureInfo_v2", &[stream, at(&mut status), at(&mut id), at(&mut graph)])?;
            if graph == 0 { Ok(Vec::new()) } else { self.nodes(graph) }
        }
    }

    /// Queues copies on the device, each of a target, a source and a count of bytes.
    pub fn copy(&self, stream: u64, copies: &[[u64; 3]]) -> Result<(), DriverError> {
        self.enter()?;
        copies.iter().filter(|[.., bytes]| *bytes > 0).try_for_each(|&[to, from, bytes]| {
            // SAFETY: these are its arguments, and the driver checks the addresses.
            unsafe { self.call("cuMemcpyDtoDAsync_v2", &[to, from, bytes, stream]) }
        })
    }
}
