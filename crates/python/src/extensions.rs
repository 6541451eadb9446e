//! Stands between a C++ extension and the functions through which it takes a tensor from Python.
//!
//! A shared library calls another's function through a slot in its own table of addresses. Pointing that slot at a
//! guard affects only that library, and catches every way in which Python may have called it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use libc::{Elf64_Rela, Elf64_Sym, dl_phdr_info};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::ffi::{self, PyObject, PyTypeObject};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::libraries::each_object;

/// `pybind11::detail::type_caster<at::Tensor>::load`, which converts every tensor argument of a pybind11 function.
const LOAD_TENSOR: &CStr = c"_ZN8pybind116detail11type_casterIN2at6TensorEvE4loadENS_6handleEb";

// The tags of a dynamic section.
const RELOCATIONS: [(i64, i64); 2] = [(7, 8), (23, 2)];
const STRINGS: i64 = 5;
const SYMBOLS: i64 = 6;

type LoadTensor = unsafe extern "C-unwind" fn(*mut c_void, *mut PyObject, bool) -> bool;

struct Guard {
    tensor: Py<PyType>,
    recorded: Py<PyType>,
    /// Computes a recorded tensor, or all of them if it is given `None`.
    compute: Py<PyAny>,
}

static GUARD: OnceLock<Guard> = OnceLock::new();
static STOCK_LOAD: OnceLock<LoadTensor> = OnceLock::new();

/// Whether a tensor of this class now has memory. If not, an exception is set.
///
/// # Safety
/// The thread has the GIL, `class` is a class, and `object` is null or an object.
unsafe fn compute(class: *mut PyTypeObject, object: *mut PyObject) -> bool {
    let guard = GUARD.get().expect("set before any slot is changed");
    // SAFETY: as the caller says.
    if unsafe { ffi::PyType_IsSubtype(class, guard.recorded.as_ptr().cast()) } == 0 {
        return true;
    }
    Python::attach(|py| {
        // SAFETY: as the caller says.
        let object = unsafe { Bound::from_borrowed_ptr_or_opt(py, object) };
        let call = || guard.compute.call1(py, (&object,));
        let result = call().or_else(|error| {
            if !error.is_instance_of::<PyKeyboardInterrupt>(py) {
                return Err(error);
            }
            // pybind11 would turn it into a `TypeError`, so it is raised again after the call.
            // SAFETY: any thread may call this.
            call().inspect(|_| unsafe { ffi::PyErr_SetInterrupt() })
        });
        result.map_err(|error| error.restore(py)).is_ok()
    })
}

fn is_tensor_class(class: *mut PyObject) -> bool {
    GUARD.get().is_some_and(|guard| guard.tensor.as_ptr() == class)
}

unsafe extern "C-unwind" fn load_tensor(caster: *mut c_void, object: *mut PyObject, convert: bool) -> bool {
    let stock = STOCK_LOAD.get().expect("set before its slot is changed");
    // SAFETY: these are the arguments that the extension meant for `stock`, which needs the GIL too.
    unsafe { (object.is_null() || compute(ffi::Py_TYPE(object), object)) && stock(caster, object, convert) }
}

/// `THPVariable_Check` is compiled into an extension as this call.
unsafe extern "C" fn is_instance(object: *mut PyObject, class: *mut PyObject) -> c_int {
    // SAFETY: these are the arguments that the extension meant for Python, which needs the GIL too.
    unsafe {
        if is_tensor_class(class) && !compute(ffi::Py_TYPE(object), object) {
            return -1;
        }
        ffi::PyObject_IsInstance(object, class)
    }
}

/// `PyObject_TypeCheck` is compiled as this call, which does not say which object it is about.
unsafe extern "C" fn is_subtype(class: *mut PyTypeObject, base: *mut PyTypeObject) -> c_int {
    // SAFETY: as above.
    unsafe {
        if is_tensor_class(base.cast()) && !compute(class, std::ptr::null_mut()) {
            return 0;
        }
        ffi::PyType_IsSubtype(class, base)
    }
}

/// A library's slot for the address of something that another defines.
struct Import {
    name: &'static CStr,
    slot: *mut usize,
    /// Whether the loader took away the right to write to it.
    is_protected: bool,
}

/// # Safety
/// `object` describes a loaded library, which stays loaded while the result is used.
unsafe fn imports_of(object: &dl_phdr_info) -> Vec<Import> {
    // SAFETY: the loader has mapped and checked the headers, the dynamic section and the tables that it names.
    unsafe {
        let (base, page) = (object.dlpi_addr as usize, libc::sysconf(libc::_SC_PAGESIZE) as usize);
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let segment = |kind| {
            let header = headers.iter().find(|header| header.p_type == kind)?;
            Some(base + header.p_vaddr as usize..base + (header.p_vaddr + header.p_memsz) as usize)
        };
        let Some(dynamic) = segment(libc::PT_DYNAMIC) else { return Vec::new() };
        let protected = segment(libc::PT_GNU_RELRO).map_or(0..0, |it| it.start / page * page..it.end / page * page);
        let entries = std::slice::from_raw_parts(dynamic.start as *const [i64; 2], dynamic.len() / 16);
        let value = |tag| entries.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map(|it| it[1] as usize);
        // glibc adds the base to these as it loads, and musl does not.
        let address = |tag| value(tag).map(|it| if it < base { base + it } else { it });
        let (Some(symbols), Some(strings)) = (address(SYMBOLS), address(STRINGS)) else { return Vec::new() };
        let tables = RELOCATIONS.iter().filter_map(|&(start, size)| {
            let count = value(size)? / size_of::<Elf64_Rela>();
            Some(std::slice::from_raw_parts(address(start)? as *const Elf64_Rela, count))
        });
        let import = |relocation: &Elf64_Rela| {
            let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
            let slot = base + relocation.r_offset as usize;
            (symbol.st_name != 0 && symbol.st_shndx == 0).then(|| Import {
                name: CStr::from_ptr((strings + symbol.st_name as usize) as *const c_char),
                slot: slot as *mut usize,
                is_protected: protected.contains(&slot),
            })
        };
        tables.flatten().filter_map(import).collect()
    }
}

/// Those of the loaded library at `path`, which is kept loaded for good, and its handle.
fn imports(path: &str) -> PyResult<(Vec<Import>, *mut c_void)> {
    let path = std::ffi::CString::new(path)?;
    // SAFETY: `RTLD_NOLOAD` only finds what is already loaded.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let mut found = None;
    // SAFETY: an object's name is a C string, and the handle is never closed.
    each_object(&mut |object| unsafe {
        found = (!handle.is_null() && CStr::from_ptr(object.dlpi_name) == &*path).then(|| imports_of(object));
        found.is_some()
    });
    Ok((found.ok_or_else(|| PyOSError::new_err(format!("{path:?} is not loaded")))?, handle))
}

impl Import {
    /// # Safety
    /// `function` can be called as the one that it stands for.
    unsafe fn redirect(&self, function: *const ()) -> std::io::Result<()> {
        // SAFETY: the slot is an aligned word of the library's data, and its page gets its protection back.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let protect = |rights| libc::mprotect((self.slot as usize / page * page) as *mut c_void, page, rights);
            if self.is_protected && protect(libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(std::io::Error::last_os_error());
            }
            self.slot.write_volatile(function as usize);
            self.is_protected.then(|| protect(libc::PROT_READ));
        }
        Ok(())
    }
}

/// The names that the loaded library at `path` takes from others.
#[pyfunction]
pub fn imported_symbols(path: &str) -> PyResult<Vec<String>> {
    Ok(imports(path)?.0.iter().map(|import| import.name.to_string_lossy().into()).collect())
}

/// Has the library at `path` call `compute` before it takes an instance of `recorded` for a `tensor`. The last three
/// arguments are the same in every call.
#[pyfunction]
pub fn guard_extension(path: &str, tensor: Py<PyType>, recorded: Py<PyType>, compute: Py<PyAny>) -> PyResult<()> {
    GUARD.get_or_init(|| Guard { tensor, recorded, compute });
    let (imports, handle) = imports(path)?;
    let knows_class = imports.iter().any(|import| import.name == c"THPVariableClass");
    for import in imports {
        let guard = if import.name == LOAD_TENSOR {
            // SAFETY: the handle is open, and the function of that name has this type.
            let stock = unsafe {
                std::mem::transmute::<*mut c_void, Option<LoadTensor>>(libc::dlsym(handle, LOAD_TENSOR.as_ptr()))
            };
            let stock = stock.ok_or_else(|| PyOSError::new_err("torch has no converter of tensors"))?;
            STOCK_LOAD.get_or_init(|| stock);
            load_tensor as *const ()
        } else if knows_class && import.name == c"PyObject_IsInstance" {
            is_instance as *const ()
        } else if knows_class && import.name == c"PyType_IsSubtype" {
            is_subtype as *const ()
        } else {
            continue;
        };
        // SAFETY: each guard has the signature of the function with that name, and ends by calling it.
        unsafe { import.redirect(guard) }?;
    }
    Ok(())
}
