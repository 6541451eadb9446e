"""A third-party C++ extension is given real tensors, and costs the loaders that don't call it nothing."""

import importlib.util
import sysconfig
from pathlib import Path

import pytest
from support import PYTHON, run, run_with_report, script

# torch's own declarations, by hand: its header takes a minute to compile.
DECLARATIONS = """
#include <Python.h>
namespace at {
struct TensorBase { void* impl; template <class T> T* data_ptr() const; };
struct Tensor;
}
struct Variable { PyObject_HEAD at::TensorBase tensor; };
extern PyObject* THPVariableClass;
namespace pybind11 {
struct handle { PyObject* object; };
namespace detail { template <class T, class = void> struct type_caster { void* value; bool load(handle, bool); }; }
}
extern void* undefined asm("_ZN3c1019UndefinedTensorImpl10_singletonE");
static bool converts(PyObject* object) {
    return pybind11::detail::type_caster<at::Tensor>{&undefined}.load({object}, true);
}
static PyObject* first(PyObject*, PyObject* object) {
    return PyFloat_FromDouble(IS_TENSOR ? *((Variable*)object)->tensor.data_ptr<float>() : -1);
}
static PyMethodDef methods[] = {{"first", first, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", nullptr, -1, methods};
PyMODINIT_FUNC INIT() { return PyModule_Create(&module); }
"""
WAYS = {
    "converting": "converts(object)",
    "asking": "PyObject_IsInstance(object, THPVariableClass)",
    "checking": "PyObject_TypeCheck(object, (PyTypeObject*)THPVariableClass)",
    "assuming": "true",
}

REAL = """
#include <torch/extension.h>
PYBIND11_MODULE(real, module) {
    module.def("first", [](at::Tensor tensor) { return *tensor.data_ptr<float>(); },
               pybind11::call_guard<pybind11::gil_scoped_release>());
    module.def("last_of", [](std::vector<at::Tensor> tensors) { return *tensors.back().data_ptr<float>(); });
    module.def("fail", [](at::Tensor tensor) { TORCH_CHECK(false, "as it should"); });
}
"""

HEAD = """
import functools, sys, torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms as t
def check(name, *steps):
    dataset = type(name, (datasets.ImageFolder,), {})(sys.argv[1], t.Compose([t.Resize((9, 9)), t.ToTensor(), *steps]))
    for index, (batch, _) in enumerate(DataLoader(dataset, 5)):
        assert batch.equal(torch.stack([torch.as_tensor(dataset[5 * index + it][0]) for it in range(5)]).to(batch))
"""


def build(folder, name, source, *flags):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    includes = [f"-I{torch}/include", f"-I{torch}/include/torch/csrc/api/include", f"-I{sysconfig.get_path('include')}"]
    links = [f"-L{torch}/lib", "-Wl,--no-as-needed", "-ltorch_python", "-ltorch_cpu", "-lc10"]
    path = script(folder, source, f"{name}.cpp")
    run("g++", "-std=c++20", "-shared", "-fPIC", *flags, *includes, path, *links, "-o", folder / f"{name}.so")


def loaders_of(folder, images, body):
    _, report = run_with_report(PYTHON, script(folder, HEAD + body), images)
    assert not report["notes"]
    return {loader["dataset"]: loader for loader in report["loaders"]}


def test_each_way_of_taking_a_tensor(tmp_path, images):
    for name, test in WAYS.items():
        # The loader makes the table of a library that is bound at once read-only.
        binding = "-Wl,-z,relro,-z,now" if name == "converting" else "-Wl,-z,lazy"
        build(tmp_path, name, DECLARATIONS, "-O1", f"-DIS_TENSOR={test}", f"-DINIT=PyInit_{name}", binding)
    body = """
# Imported by a transform, once its tensor has been recorded.
check("Late", lambda tensor: __import__("converting").first(tensor))
import converting, asking, checking
check("Unused")
for module in (converting, asking, checking):
    check(module.__name__, functools.partial(module.first))
check("Unguarded", lambda tensor: __import__("assuming").first(tensor))
"""
    loaders = loaders_of(tmp_path, images, body)
    assert loaders["Unused"]["native_share"] == 1
    assert "converting.so" in str(loaders["Late"]["left_to_python"])
    assert "assuming.so might be given the tensor" in str(loaders["Unguarded"]["left_to_python"])


@pytest.mark.full
def test_a_real_extension(tmp_path, images):
    build(tmp_path, "real", REAL)
    body = """
import real
def failing(tensor):
    try:
        real.fail(tensor)
    except RuntimeError as error:
        return "as it should" in str(error)
check("Unused")
check("Direct", real.first)
check("InAList", lambda tensor: real.last_of([tensor, tensor * 2]))
check("Failing", failing)
"""
    loaders = loaders_of(tmp_path, images, body)
    assert loaders["Unused"]["native_share"] == 1
    assert "real.so" in str(loaders["InAList"]["left_to_python"])
