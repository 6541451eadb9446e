"""Keeps recorded tensors from third-party torch extensions, whose C++ reads a tensor's memory unannounced.

The symbols that an extension imports say how it takes tensors from Python. Where that is pybind11's conversion or a
test of the class, a guard there computes a recorded tensor first. Operators under `torch.ops` are reached through the
tensor's own class, and need none. Any other way turns the tensor steps off.
"""

import _imp
import functools
import os
import re
from typing import Any

from torch import Tensor

from ..._common.interruptions import let_interruptions_through
from ..._native import guard_extension, imported_symbols, libraries_loaded, libraries_that_see
from ..patching import Function, replace
from .fetch import compute_all_tensors, contain
from .storage import RECORDED_KINDS

# A symbol of the library through which C++ takes tensors from Python.
_BRIDGE = "THPVariableClass"
_OWN_PACKAGES = {"torch", "torchvision", "torchaudio", "functorch"}

# The names are mangled.
_CONVERTS = re.compile(r"_ZN8pybind116detail11type_casterIN2at6TensorEvE4load")
_TESTS_CLASS = {"PyObject_IsInstance", "PyType_IsSubtype"}
# Those of torch's functions that take any Python object, and so may find a tensor in it.
_UNPACKS = re.compile(r"_Z(N5torch|\d+THP).*(P7_object|8pybind11\d(handle|object|args|tuple|list))|.*tensor_from_pyobj")
_USES_PYTHON = re.compile(r"_?Py(?!Module)")
_USES_TENSORS = re.compile(r"_ZNK?(2at|3c10)")
_DEFINES_OPERATORS = re.compile(r"_ZN5torch7Library|\w*torch_library_")

_count = 0
# The libraries that have been looked at, and the first that has no guard.
_seen: set[str] = set()
_unguarded: str | None = None
_guarded: list[str] = []


def foreign_extension() -> str | None:
    """Guards those that are loaded, and gives the file name of one that can't be guarded."""
    global _count, _unguarded
    count = libraries_loaded()
    if count != _count and _unguarded is None and Tensor in RECORDED_KINDS:
        _watch_imports()
        for path in libraries_that_see(_BRIDGE):
            is_foreign = _OWN_PACKAGES.isdisjoint(os.path.normpath(path).split(os.sep)[-3:-1])
            if is_foreign and path not in _seen and not _guard(path):
                _unguarded = os.path.basename(path)
            _seen.add(path)
        _count = count
    return _unguarded


def _guard(path: str) -> bool:
    try:
        symbols = set(imported_symbols(path))

        def imports(pattern: re.Pattern[str]) -> bool:
            return any(map(pattern.match, symbols))

        if imports(_UNPACKS) or (_BRIDGE in symbols and symbols.isdisjoint(_TESTS_CLASS)):
            return False
        if _BRIDGE in symbols or imports(_CONVERTS):
            # All the classes that stand in for others have this base.
            guard_extension(path, Tensor, RECORDED_KINDS[Tensor].__base__, _compute)
            _guarded.append(os.path.basename(path))
            return True
    except OSError as error:
        let_interruptions_through(error)
        return False
    # What is left could only take an object for a tensor without asking.
    return imports(_DEFINES_OPERATORS) or not (imports(_USES_PYTHON) and imports(_USES_TENSORS))


def _compute(tensor: Tensor | None) -> None:
    if tensor is None:
        compute_all_tensors()
    elif (storage := getattr(tensor, "_stoker_storage", None)) is not None:
        storage.make_real(f"the C++ extension {_guarded[0]}" if len(_guarded) == 1 else "a C++ extension")


@functools.cache
def _watch_imports() -> None:
    """A transform may import an extension after its sample's tensor has been recorded."""

    def make_hook(stock: Function) -> Function:
        def hook(*arguments: Any) -> Any:
            module = stock(*arguments)
            try:
                if _unguarded is None and foreign_extension() is not None:
                    compute_all_tensors()
            except Exception as error:
                contain(error)
            return module

        return hook

    replace(_imp, "create_dynamic", make_hook)
