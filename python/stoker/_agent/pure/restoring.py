"""Makes a fresh value from an entry. An entry is data: it can name no code to run, and no module to import."""

import builtins
import enum
import json
import math
import pathlib
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .describing import Arguments, fraction_class
from .library import Refused
from .memory import Span, is_dense


def restore(entry: Any, arguments: Arguments) -> Any:
    """Raises `Refused` if the entry is damaged."""
    restorer = _Restorer(arguments, entry.length)
    try:
        value = restorer.restore(json.loads(entry.head))
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise Refused("its entry is not one of a result") from error
    if restorer.bytes_left or not entry.read_into(restorer.parts):
        raise Refused("its entry is damaged")
    for finish in restorer.after_reading:
        finish()
    return value


def _dtype(name: str) -> "np.dtype[Any]":
    dtype = np.dtype(name)
    if dtype.kind not in "biufcSU":
        raise ValueError(name)
    return dtype


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(kind)
    return value


def _reach(shape: list[int], strides: list[int]) -> int:
    """From the first element to the last."""
    return sum(stride * max(length - 1, 0) for stride, length in zip(strides, shape, strict=True))


_SIMPLE: dict[str, Callable[..., Any]] = {
    "scalar": lambda dtype, digits: np.ndarray((), _dtype(dtype), bytes.fromhex(digits) + bytes(4))[()],
    "dtype": _dtype,
    "type": lambda module, name: _checked(vars(np if module == "numpy" else builtins)[name], type),
    "torch.dtype": lambda name: _checked(vars(torch)[name.removeprefix("torch.")], torch.dtype),
    "device": torch.device,
    "PosixPath": pathlib.PosixPath,
    "Fraction": lambda text: fraction_class()(text),
    "Size": lambda *lengths: torch.Size(lengths),
    "ellipsis": lambda: ...,
}


class _Restorer:
    def __init__(self, arguments: Arguments, length: int) -> None:
        self.library, self.objects = arguments.library, list(arguments.objects)
        self.parts: list[Span] = []
        self.bytes_left = length
        self.after_reading: list[Callable[[], object]] = []

    def restore(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag, *rest = node
        if tag == "tuple":
            return tuple(map(self.restore, rest))
        if tag == "list":
            items = self._met([])
            items += map(self.restore, rest)
            return items
        if tag in ("dict", "OrderedDict"):
            return self._fill(self._met({} if tag == "dict" else OrderedDict()), rest)
        if tag == "array":
            return self._met(self._array(*rest))
        if tag == "tensor":
            return self._met(self._tensor(*rest))
        if tag in ("same", "id"):
            return self.objects[rest[0]] if tag == "same" else id(self.objects[rest[0]])
        if tag in ("slice", "range"):
            return (slice if tag == "slice" else range)(*map(self.restore, rest))
        if tag == "enum":
            return _checked(self._class(*rest[:2]), enum.EnumMeta).__members__[rest[2]]
        if tag == "object":
            return self._object(*rest)
        return _SIMPLE[tag](*rest)

    def _met(self, value: Any) -> Any:
        self.objects.append(value)
        return value

    def _fill(self, mapping: Any, nodes: list[Any]) -> Any:
        values = map(self.restore, nodes)
        mapping.update(zip(values, values, strict=True))
        return mapping

    def _class(self, module: str, name: str) -> Any:
        if not self.library.owns(module):
            raise ValueError(module)
        return _checked(vars(sys.modules[module])[name], type)

    def _object(self, module: str, name: str, tensor: Any, *attributes: Any) -> Any:
        if name not in self.library.results:
            raise ValueError(name)
        kind = self._class(module, name)
        value = self._met(self._tensor(*tensor[1:]).as_subclass(kind) if tensor else object.__new__(kind))
        self._fill(vars(value), list(attributes))
        return value

    def _take(self, shape: list[int], item: int) -> int:
        length = math.prod(shape) * item
        if not 0 <= length <= self.bytes_left:
            raise ValueError(length)
        self.bytes_left -= length
        return length

    def _array(self, name: str, shape: list[int], strides: list[int], is_writable: bool) -> Any:
        dtype = _dtype(name)
        length = self._take(shape, dtype.itemsize)
        dense = array = np.empty(shape, dtype)
        if list(array.strides) != strides:
            memory = np.empty(_reach(shape, strides) + dtype.itemsize, np.uint8)
            array = np.ndarray(shape, dtype, memory, 0, strides)
            if is_dense(shape, strides, dtype.itemsize):
                dense = array
            else:
                self.after_reading.append(lambda: np.copyto(array, dense))
        if not is_writable:
            self.after_reading.append(lambda: array.setflags(write=False))
        self._keep(dense, dense.ctypes.data, length)
        return array

    def _tensor(self, name: str, shape: list[int], strides: list[int], offset: int) -> Any:
        dtype = _SIMPLE["torch.dtype"](name)
        length = self._take(shape, dtype.itemsize)
        dense = tensor = torch.empty_strided(shape, strides, dtype=dtype)
        if offset:
            # The alignment of its values can decide the bits of what is computed from them.
            memory = torch.empty(offset + _reach(shape, strides) + 1, dtype=dtype)
            dense = tensor = memory.as_strided(shape, strides, offset)
        if not is_dense(shape, strides, 1):
            dense = torch.empty(shape, dtype=dtype)
            self.after_reading.append(lambda: tensor.copy_(dense))
        self._keep(dense, dense.data_ptr(), length)
        return tensor

    def _keep(self, array: Any, address: int, length: int) -> None:
        """The array lives until it has been read into, even if the entry puts it nowhere."""
        self.parts.append((address, length))
        self.after_reading.append(lambda: array)
