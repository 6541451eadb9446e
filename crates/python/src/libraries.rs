//! Finds the shared libraries in this process, and those that link against another.

use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;

use pyo3::prelude::*;

/// Calls `visit` on each loaded object until it returns true.
pub fn each_object(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(object: *mut libc::dl_phdr_info, _size: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object, and the pointer that it was given below.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*object).into() }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// How many libraries have ever been loaded: a cheap way to tell that [`libraries_that_see`] may have changed.
#[pyfunction]
pub fn libraries_loaded() -> u64 {
    let mut count = 0;
    each_object(&mut |object| {
        count = object.dlpi_adds;
        true
    });
    count
}

fn paths() -> Vec<CString> {
    let mut paths = Vec::new();
    each_object(&mut |object| {
        // SAFETY: an object's name is a C string, valid during the visit.
        paths.push(unsafe { CStr::from_ptr(object.dlpi_name) }.to_owned());
        false
    });
    paths
}

/// The paths of all the loaded libraries.
#[pyfunction]
pub fn library_paths() -> Vec<OsString> {
    paths().into_iter().map(|path| OsString::from_vec(path.into_bytes())).collect()
}

/// The paths of the loaded libraries that define `symbol` or depend on one that does.
#[pyfunction]
pub fn libraries_that_see(symbol: &str) -> PyResult<Vec<String>> {
    let (symbol, paths) = (CString::new(symbol)?, paths());
    // SAFETY: `RTLD_NOLOAD` only finds what is already loaded, and the handle is closed again.
    let sees = |path: &CString| unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !handle.is_null() && (!libc::dlsym(handle, symbol.as_ptr()).is_null(), libc::dlclose(handle)).0
    };
    Ok(paths.iter().filter(|path| !path.is_empty() && sees(path)).map(|path| path.to_string_lossy().into()).collect())
}
