"""The memory of NumPy's arrays and torch's tensors, seen alike."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch

# An address and a length.
Span = tuple[int, int]
# How far a glance at a value goes.
_DEPTH, _MOST_ITEMS = 5, 4096


def is_dense(shape: Sequence[int], strides: Sequence[int], item: int) -> bool:
    """Whether the elements fill one block of memory, in any order of the axes."""
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length != 1 and stride != item:
            return 0 in shape
        item *= length
    return True


def span_of(array: Any) -> Span:
    """From the lowest of its bytes to the highest."""
    if isinstance(array, np.ndarray):
        address, shape, strides, item = array.ctypes.data, array.shape, array.strides, array.itemsize
    else:
        with torch._C.DisableTorchFunctionSubclass():
            address, shape, item = array.data_ptr(), array.shape, array.element_size()
            strides = tuple(stride * item for stride in array.stride())
    if 0 in shape:
        return address, 0
    reaches = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
    return address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + item


def is_array(value: Any) -> bool:
    """A recorded tensor is not one, since it has no memory."""
    return isinstance(value, np.ndarray) or (isinstance(value, torch.Tensor) and "_stoker_storage" not in vars(value))


def leaves(value: Any) -> list[Any]:
    """What the outer containers and data classes of a value hold, level by level."""
    found, level = [], [value]
    for _ in range(_DEPTH):
        inner: list[Any] = []
        for each in level:
            kind = type(each)
            if kind is tuple or kind is list:
                inner += each[:_MOST_ITEMS]
            elif kind is dict:
                inner += islice(each.values(), _MOST_ITEMS)
            elif kind.__name__ == "BatchFeature" or "__dataclass_fields__" in kind.__dict__:
                inner += getattr(each, "__dict__", {}).values()
            else:
                found.append(each)
        if not (level := inner):
            break
    return found


def bytes_in(value: Any) -> int:
    with torch._C.DisableTorchFunctionSubclass():
        return sum(it.nbytes for it in leaves(value) if is_array(it))
