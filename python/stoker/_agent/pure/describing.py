"""Describes a value as a tree of JSON and the memory of its arrays. Keys are hashes of that, and entries hold it.

A node is `None`, a boolean, a number, a string, or a list that starts with a tag. `restoring` has the way back.
"""

import enum
import json
import pathlib
import sys
from collections import OrderedDict
from itertools import pairwise
from types import FunctionType
from typing import Any

import numpy as np
import torch

from ... import _native
from .library import Library, Refused
from .memory import Span, is_dense, span_of
from .sources import Contents

# A longer list, such as one of samples, takes longer to describe than most calls take.
_MOST_ITEMS = 2048
encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


def fraction_class() -> Any:
    """None unless a library has imported it. The agent doesn't, since a script may have a file of that name."""
    return getattr(sys.modules.get("fractions"), "Fraction", None)


def _dtype_name(dtype: "np.dtype[Any]") -> str:
    if dtype.kind not in "biufcSU" or dtype.metadata:
        raise Refused(f"it holds values of type {dtype}")
    # Only the letter tells `long` from `longlong`.
    return dtype.char if dtype.isnative and dtype.kind in "biufc" else dtype.str


class _Description:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.parts: list[Any] = []
        # Every value that can change, in the order met. One that is met again is described by its place here.
        self.objects: list[Any] = []
        self.places: dict[int, int] = {}
        self.arrays: list[Any] = []
        # The places of the library's own objects, whose ids MONAI writes in its results.
        self.instances: dict[int, int] = {}
        self._copies: list[Any] = []

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or kind is float or kind is bool or value is None:
            return value
        if kind is int:
            return ["id", self.instances[value]] if value in self.instances else value
        if kind is tuple:
            return ["tuple", *self._each(value)]
        if id(value) in self.places:
            return ["same", self.places[id(value)]]
        if kind is list:
            return ["list", *self._each(self._met(value))]
        if kind is dict or kind is OrderedDict:
            return [kind.__name__, *self._pairs(self._met(value))]
        if kind is np.ndarray:
            return self._array(self._met(value))
        if kind is torch.Tensor and not vars(value):
            return self._tensor(self._met(value))
        return self._rare(value, kind)

    def _met(self, value: Any) -> Any:
        self.places[id(value)] = len(self.objects)
        self.objects.append(value)
        return value

    def _each(self, values: Any) -> list[Any]:
        if len(values) > _MOST_ITEMS:
            raise Refused(f"it holds a container of over {_MOST_ITEMS} items")
        return list(map(self.describe, values))

    def _pairs(self, mapping: Any) -> list[Any]:
        return self._each([it for pair in mapping.items() for it in pair]) if mapping else []

    def _array(self, array: Any) -> list[Any]:
        dtype, dense = _dtype_name(array.dtype), array
        if not (array.flags.c_contiguous or is_dense(array.shape, array.strides, array.itemsize)):
            dense = array.copy()
            self._copies.append(dense)
        self.arrays.append(array)
        self.parts.append((dense.ctypes.data, dense.nbytes))
        return ["array", dtype, array.shape, array.strides, array.flags.writeable]

    def _tensor(self, tensor: Any) -> list[Any]:
        if tensor.requires_grad:
            raise Refused("it needs a gradient")
        is_plain = tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
        if (
            not is_plain
            or tensor.is_conj()
            or tensor.is_neg()
            or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        ):
            raise Refused("it holds a tensor that is not a plain one on the CPU")
        dense = tensor
        if not is_dense(tensor.shape, tensor.stride(), 1):
            dense = tensor.contiguous()
            self._copies.append(dense)
        self.arrays.append(tensor)
        self.parts.append((dense.data_ptr(), dense.nbytes))
        return ["tensor", str(tensor.dtype), tuple(tensor.shape), tensor.stride(), tensor.storage_offset()]

    def _rare(self, value: Any, kind: type) -> list[Any]:
        if issubclass(kind, enum.Enum) and self.library.owns(kind.__module__):
            return ["enum", kind.__module__, kind.__qualname__, value.name]
        if issubclass(kind, np.generic) and kind.__module__ == "numpy":
            return ["scalar", _dtype_name(value.dtype), value.tobytes().hex()]
        if issubclass(kind, np.dtype):
            return ["dtype", _dtype_name(value)]
        if kind is type and value.__module__ in ("numpy", "builtins") and value is not object:
            return ["type", value.__module__, value.__name__]
        if kind is torch.dtype or kind is torch.device or kind is pathlib.PosixPath or kind is fraction_class():
            return [{"dtype": "torch.dtype"}.get(kind.__name__, kind.__name__), str(value)]
        if kind is torch.Size:
            return ["Size", *value]
        if kind is slice or kind is range:
            return [kind.__name__, *self._each((value.start, value.stop, value.step))]
        if value is Ellipsis:
            return ["ellipsis"]
        return self._other(value, kind)

    def _other(self, value: Any, kind: type) -> list[Any]:
        if not self.library.owns(kind.__module__) or issubclass(kind, type):
            raise Refused(f"it holds a {kind.__name__}")
        self.instances[id(value)] = len(self.objects)
        self._met(value)
        tensor = None
        if issubclass(kind, torch.Tensor):
            with torch._C.DisableTorchFunctionSubclass():
                tensor = self._tensor(value)
        return ["object", kind.__module__, kind.__qualname__, tensor, *self._pairs(self._attributes(value, kind))]

    def _attributes(self, value: Any, kind: type) -> dict[str, Any]:
        raise NotImplementedError


class Arguments(_Description):
    """The description of what a call is given."""

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        # The library's classes and functions among them, whose code the call may run.
        self.code: set[Any] = set()

    def digest(self, value: Any) -> bytes:
        """Adds a value, and gives the hash of what that added."""
        start = len(self.parts)
        return _native.digest([encode(self.describe(value)), *self.parts[start:]])

    def _other(self, value: Any, kind: type) -> list[Any]:
        if kind is Contents or kind is bytes:
            self.parts.append(value if kind is bytes else value.digest())
            return [kind.__name__]
        if kind is set and all(type(it) is str for it in value):
            return ["set", *sorted(value)]
        if kind is FunctionType and self.library.owns(value.__globals__.get("__name__")) and not value.__closure__:
            self.code.add(value)
            return ["function", value.__module__, value.__qualname__]
        for name in ("max", "min", "mean", "median"):
            if value is vars(np)[name] and kind is not FunctionType:
                return ["function", "numpy", name]
        return super()._other(value, kind)

    def _attributes(self, value: Any, kind: type) -> dict[str, Any]:
        self.code.add(kind)
        return self.library.state(value)


class Result(_Description):
    """The description of what a call gave. It may hold the call's arguments, but no view of them or of itself."""

    def __init__(self, value: Any, arguments: Arguments) -> None:
        super().__init__(arguments.library)
        self.objects, self.places = list(arguments.objects), dict(arguments.places)
        self.instances = dict(arguments.instances)
        self.head = encode(self.describe(value)).encode()
        self.length = sum(length for _, length in self.parts)
        spans = sorted(filter(_is_filled, map(span_of, self.arrays)))
        theirs = list(filter(_is_filled, map(span_of, arguments.arrays)))
        if any(map(_overlap, pairwise(spans))) or any(_overlap((one, other)) for one in spans for other in theirs):
            raise Refused("its result shares memory with another array")

    def digest(self) -> bytes:
        return _native.digest([self.head, *self.parts])

    def _array(self, array: Any) -> list[Any]:
        _check_strides(array.shape, array.strides, array.itemsize)
        return super()._array(array)

    def _tensor(self, tensor: Any) -> list[Any]:
        node = super()._tensor(tensor)
        _check_strides(tensor.shape, tensor.stride(), 1)
        return node

    def _attributes(self, value: Any, kind: type) -> dict[str, Any]:
        if kind.__qualname__ not in self.library.results:
            raise Refused(f"its result holds a {kind.__name__}")
        attributes: dict[str, Any] = vars(value)
        return attributes


def _is_filled(span: Span) -> bool:
    return span[1] > 0


def _overlap(spans: tuple[Span, Span]) -> bool:
    (first, first_length), (second, second_length) = spans
    return first < second + second_length and second < first + first_length


def _check_strides(shape: Any, strides: Any, item: int) -> None:
    """Each element must have memory of its own, after that of the first."""
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if stride < 0 or (length > 1 and stride < item and 0 not in shape):
            raise Refused("its result runs backwards, or repeats its elements")
        item += stride * (length - 1)
