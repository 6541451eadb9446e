//! Between values and Python's objects. `stoker.data._frameworks.objects` deals with all that is not built in.

use std::sync::Arc;

use bytes::Bytes;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use stoker_values::{Array, Dtype, Flavor, MAX_DEPTH, Object, Value};

use super::value_error;

/// In the order of the constants in `objects`.
const FLAVORS: [Flavor; 4] = [Flavor::Plain, Flavor::Scalar, Flavor::Torch, Flavor::Pillow];

pub fn objects(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE
        .get_or_try_init(py, || py.import("stoker.data._frameworks.objects").map(Bound::unbind))
        .map(|module| module.bind(py))
}

/// Lends an array's memory to NumPy, which keeps this alive.
#[pyclass(frozen)]
struct Memory(Array);

#[pymethods]
impl Memory {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item(intern!(py, "version"), 3)?;
        interface.set_item(intern!(py, "shape"), PyTuple::new(py, self.0.shape())?)?;
        interface.set_item(intern!(py, "typestr"), self.0.dtype().code())?;
        interface.set_item(intern!(py, "data"), (self.0.address() as usize, false))?;
        Ok(interface)
    }
}

/// `wrap` is given each array's memory and flavor.
pub fn to_python<'py>(value: Value, wrap: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = wrap.py();
    let all = |items: Vec<Value>| items.into_iter().map(|item| to_python(item, wrap)).collect::<PyResult<Vec<_>>>();
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(int) => {
            i64::try_from(int).map_or_else(|_| int.into_bound_py_any(py), |int| int.into_bound_py_any(py))
        }
        Value::Float(float) => float.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::Array(mut array) => {
            // Python may write to it, so it must not be the cache's.
            array.bytes_mut();
            let own = if matches!(array.flavor, Flavor::TorchWaveform(_)) { Flavor::Torch } else { array.flavor };
            let flavor = FLAVORS.iter().position(|&flavor| flavor == own).unwrap_or(0);
            wrap.call1((Memory(array), flavor))
        }
        Value::Deferred(_) => to_python(Value::Array(value.to_array().map_err(value_error)?), wrap),
        Value::List(items) => PyList::new(py, all(items)?).map(Bound::into_any),
        Value::Tuple(items) => PyTuple::new(py, all(items)?).map(Bound::into_any),
        Value::Map(fields) => {
            let dict = PyDict::new(py);
            fields.into_iter().try_for_each(|(key, item)| dict.set_item(&*key, to_python(item, wrap)?))?;
            Ok(dict.into_any())
        }
        Value::Object(object) => {
            objects(py)?.call_method1(intern!(py, "unpickle"), (PyBytes::new(py, &object.pickle),))
        }
    }
}

pub fn from_python(object: &Bound<PyAny>) -> PyResult<Value> {
    within(object, MAX_DEPTH)
}

fn within(object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let too_deep = || PyValueError::new_err(format!("the sample nests over {MAX_DEPTH} deep, or contains itself"));
    let inner = |item: Bound<PyAny>| within(&item, depth.checked_sub(1).ok_or_else(too_deep)?);
    if object.is_none() {
        return Ok(Value::Null);
    } else if let Ok(flag) = object.cast_exact::<PyBool>() {
        return Ok(Value::Bool(flag.is_true()));
    } else if let Ok(int) = object.cast_exact::<PyInt>()
        && let Ok(int) = int.extract::<i64>().map(i128::from).or_else(|_| int.extract())
    {
        return Ok(Value::Int(int));
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Ok(Value::Float(float.value()));
    } else if let Ok(text) = object.cast_exact::<PyString>()
        && let Ok(text) = text.to_cow()
    {
        return Ok(Value::Text(text.into()));
    } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        return Ok(Value::Bytes(Bytes::copy_from_slice(bytes.as_bytes())));
    } else if let Ok(list) = object.cast_exact::<PyList>() {
        return list.iter().map(inner).collect::<PyResult<_>>().map(Value::List);
    } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
        return tuple.iter().map(inner).collect::<PyResult<_>>().map(Value::Tuple);
    } else if let Ok(dict) = object.cast_exact::<PyDict>()
        && let Some(fields) = named_items(dict)
    {
        return fields.into_iter().map(|(key, item)| Ok((key, inner(item)?))).collect::<PyResult<_>>().map(Value::Map);
    }
    let parts = objects(object.py())?.call_method1(intern!(object.py(), "take_apart"), (object,))?;
    let (kind, payload): (Bound<PyAny>, Bound<PyAny>) = parts.extract()?;
    match kind.cast::<PyBytes>() {
        Ok(pickle) => {
            let plain = (!payload.is_none()).then(|| inner(payload)).transpose()?;
            Ok(Value::Object(Arc::new(Object { pickle: Bytes::copy_from_slice(pickle.as_bytes()), plain })))
        }
        Err(_) => array_of(&payload, FLAVORS[kind.extract::<usize>()?]).map(Value::Array),
    }
}

/// Its items, if every key is text.
fn named_items<'py>(dict: &Bound<'py, PyDict>) -> Option<Vec<(Arc<str>, Bound<'py, PyAny>)>> {
    dict.iter().map(|(key, item)| Some((key.cast_exact::<PyString>().ok()?.to_cow().ok()?.into(), item))).collect()
}

/// Copies a contiguous NumPy array.
fn array_of(array: &Bound<PyAny>, flavor: Flavor) -> PyResult<Array> {
    let py = array.py();
    let interface = array.getattr(intern!(py, "__array_interface__"))?;
    let dtype = Dtype::from_code(&interface.get_item(intern!(py, "typestr"))?.extract::<String>()?);
    let is_contiguous = interface.get_item(intern!(py, "strides"))?.is_none();
    let dtype =
        dtype.filter(|_| is_contiguous).ok_or_else(|| PyValueError::new_err("not a contiguous array of numbers"))?;
    let (address, _): (usize, bool) = interface.get_item(intern!(py, "data"))?.extract()?;
    let mut copy = Array::new(dtype, interface.get_item(intern!(py, "shape"))?.extract()?)
        .map_err(|reason| PyMemoryError::new_err(reason.to_string()))?;
    // SAFETY: NumPy says that the array has this many bytes at this address, and the caller holds it.
    unsafe { std::ptr::copy_nonoverlapping(address as *const u8, copy.address(), copy.size()) };
    copy.flavor = flavor;
    Ok(copy)
}
