"""All that decides a call's result beside its arguments: the code, the build, and the process's numerical state."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ... import _native
from ..._common import run
from ..cores.pools import open_pool
from ..verify import installation
from ..verify.reachable_code import LibraryCode
from .library import Library, Refused

# Of entries' heads and of keys.
_FORMAT = "pure-1"
# Only torch's own code names the method by which a module is called.
_ALWAYS = frozenset(["forward"])
_SMALLEST = 5e-324


class Identity:
    """Of one declared call."""

    def __init__(self, name: str, library: Library) -> None:
        self._name, self._library = name, library
        self._code = LibraryCode(library.modules, library.uses)

    def of(self, roots: frozenset[Any]) -> list[Any]:
        """The first parts of a key, for a call that starts from these functions and classes."""
        library = self._library
        code = self._code.reachable_from(roots | _ALWAYS)
        if code.patch is not None:
            run.note(f"{self._name} is not remembered, since it has been patched: {code.patch}")
            raise Refused(code.patch)
        state = _numerical_state() if library.computes else torch.get_default_dtype()
        packages = (library.modules[0].partition(".")[0], "numpy", "torch")
        versions = [str(vars(sys.modules[it]).get("__version__")) for it in packages]
        return [_FORMAT, self._name, code.digest, build_of(library), repr((versions, state))]


def build_of(library: Library) -> bytes:
    """Files are described as they were when this first saw them, so it is called as the library is imported."""
    return _build(library, _native.libraries_loaded())


@functools.lru_cache(maxsize=64)
def _build(library: Library, _loaded: int) -> bytes:
    packages = dict.fromkeys(it.partition(".")[0] for it in (*library.modules, *library.uses, "numpy", "torch"))
    return _native.digest([installation.of_library(filter(None, map(_origin, packages)), library.binaries)])


@functools.cache
def _origin(package: str) -> str | None:
    """Installing a package again replaces this file. It is the same whether or not the package has been imported."""
    if (module := sys.modules.get(package)) is not None:
        return getattr(object.__getattribute__(module, "__dict__").get("__spec__"), "origin", None)
    return getattr(importlib.util.find_spec(package), "origin", None)


@functools.lru_cache(maxsize=1)
def _thread_counts(_loaded: int) -> list[Callable[[], int]]:
    """Those of the BLAS under NumPy. SciPy loads another, which only some scripts have."""
    paths = (it for it in _native.library_paths() if "blas" in it or "blis" in it or "libmkl_rt" in it)
    return [pool.get for path in paths if "/scipy.libs/" not in path and (pool := open_pool(path))]


def _numerical_state() -> tuple[Any, ...]:
    precision = getattr(torch._C, "_get_fp32_precision_getter", None)
    return (
        torch.get_num_threads(),
        [count() for count in _thread_counts(_native.libraries_loaded())],
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        torch._C._get_mkldnn_enabled(),
        torch._C._get_mkldnn_deterministic(),
        torch._C._get_nnpack_enabled(),
        torch.are_deterministic_algorithms_enabled(),
        [precision("mkldnn", it) for it in ("matmul", "conv")] if precision else torch.get_float32_matmul_precision(),
        # It is zero under `torch.set_flush_denormal`.
        _SMALLEST * 2 > 0,
        np.geterr(),
    )
