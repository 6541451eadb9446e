"""Tells Python steps apart in the caches, by their code and all that they hold. Two may share a version."""

import functools
import hashlib
import pickle
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from .variables import cells_of, globals_of, is_users


def _of_function(function: types.FunctionType) -> Any:
    held = function.__qualname__, function.__defaults__, function.__kwdefaults__, cells_of(function), vars(function)
    if not is_users(function.__globals__.get("__name__")):
        return function.__module__, held
    return function.__code__, held, globals_of(function)


def _is_bookkeeping(name: str, member: Any) -> bool:
    return name.startswith(("__", "_abc_")) and not isinstance(member, types.FunctionType)


def _of_class(kind: type) -> Any:
    if not is_users(kind.__module__):
        return kind.__module__, kind.__qualname__
    members = [(name, it) for name, it in vars(kind).items() if not _is_bookkeeping(name, it)]
    return kind.__qualname__, kind.__bases__, members


def _of_mapped(array: Any) -> Any:
    """It may be far too large to read."""
    whole = array
    while isinstance(whole.base, type(array)):
        whole = whole.base
    start = array.offset + array.ctypes.data - whole.ctypes.data
    return str(array.filename), start, array.shape, array.strides, str(array.dtype)


def _is_record(kind: type) -> bool:
    """Whether its instances are only their attributes. Pickle takes these apart itself, several times faster."""
    own = kind.__mro__[:-1]
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__", "__slots__")
    is_plain = all(is_users(it.__module__) and not any(hook in vars(it) for hook in hooks) for it in own)
    # A class from an extension has more than that.
    return bool(own) and is_plain and "__dict__" in vars(own[-1]) and all("__new__" not in vars(it) for it in own)


class _Hasher(pickle.Pickler):
    """Pickles into a hash, with a stand-in for whatever can't be pickled or would differ from run to run."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.is_record: Callable[[type], bool] = functools.cache(_is_record)
        super().__init__(types.SimpleNamespace(write=self.hash.update), 4)

    def reducer_override(self, value: Any) -> Any:
        if value is list or self.is_record(type(value)):
            return NotImplemented
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        parts: Any
        if isinstance(value, type):
            parts = _of_class(value)
        elif isinstance(value, types.FunctionType):
            parts = _of_function(value)
        elif isinstance(value, types.MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            parts = value.__wrapped__
        elif isinstance(value, property):
            parts = value.fget
        elif isinstance(value, types.CodeType):
            parts = value.co_code, value.co_names, value.co_consts
        elif isinstance(value, types.ModuleType):
            parts = value.__name__
        elif numpy and isinstance(value, numpy.memmap) and value.filename:
            parts = _of_mapped(value)
        elif numpy and type(value) is numpy.ndarray and value.dtype.kind in "biufc" and value.flags.c_contiguous:
            # Pickling would copy it.
            parts = value.dtype.str, value.shape, hashlib.sha256(value.reshape(-1).view(numpy.uint8)).digest()
        elif torch and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().view(-1)
            parts = str(value.dtype), tuple(value.shape), hashlib.sha256(flat.view(torch.uint8).numpy()).digest()
        else:
            try:
                parts = value.__reduce_ex__(4)
                parts = parts if isinstance(parts, str) else [*parts[:3], *(list(it or ()) for it in parts[3:5])]
            except Exception:  # An open file or a lock, say.
                parts = re.sub("0x[0-9a-f]+", "", repr(value)), getattr(value, "__dict__", None)
        # As state, which is pickled after the object is remembered, so that cycles end.
        return list, (), (parts,)

    def persistent_id(self, value: Any) -> Any:
        return sorted(map(fingerprint, value)) if type(value) in (set, frozenset) else None


def fingerprint(value: Any) -> str:
    hasher = _Hasher()
    hasher.dump(value)
    return hasher.hash.hexdigest()
