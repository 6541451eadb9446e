"""Takes apart and rebuilds the objects that the extension doesn't know, so that each keeps its class on a journey."""

import pickle
import sys
from collections.abc import Mapping
from typing import Any

import numpy

PLAIN, SCALAR, TORCH, PILLOW = range(4)
_NUMERIC = frozenset("?bBhHiIlLqQefdFD")
_TIMES = frozenset(["M8[D]", *(f"{kind}8[{unit}]" for kind in "Mm" for unit in ("s", "ms", "us", "ns"))])

unpickle = pickle.loads


def _numbers(array: Any) -> Any:
    """Contiguous and in this machine's byte order, or None if it holds something else."""
    if array.dtype.char not in _NUMERIC and array.dtype.str[1:] not in _TIMES:
        return None
    return numpy.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


def _of_tensor(tensor: Any) -> Any:
    try:
        return _numbers(tensor.numpy(force=True))
    except (TypeError, RuntimeError):  # bfloat16, sparse and the like.
        return None


def _plain_form(value: Any) -> Any:
    """What batching and the native operators should see in it, if anything."""
    if isinstance(value, Mapping):
        return dict(value) if all(type(key) is str for key in value) else None
    if isinstance(value, str):
        return None if type(value) is str else str.__str__(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    kind: Any
    for kind in (tuple, list, int, float, bytes):
        if isinstance(value, kind):
            return None if type(value) is kind else kind(value)
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _of_tensor(value)
    is_array = hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")
    return _numbers(numpy.asarray(value)) if is_array else None


def take_apart(value: Any) -> tuple[int | bytes, Any]:
    """A flavor and an array, or else a pickle and any plain form."""
    kind, flavor, array = type(value), PLAIN, None
    if kind is numpy.ndarray:
        array = _numbers(value)
    elif isinstance(value, numpy.generic):
        flavor, array = SCALAR, _numbers(value)
    elif kind is getattr(sys.modules.get("torch"), "Tensor", None):
        flavor, array = TORCH, _of_tensor(value)
    elif issubclass(kind, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        if value.mode in ("L", "RGB") and "exif" not in value.info:
            flavor, array = PILLOW, numpy.asarray(value)
    elif kind is memoryview:
        return pickle.dumps(bytes(value)), bytes(value)
    return (pickle.dumps(value, pickle.HIGHEST_PROTOCOL), _plain_form(value)) if array is None else (flavor, array)


def as_tensor(array: Any) -> Any:
    import torch

    tensor = torch.from_numpy(array)
    # Sharing a tensor moves its storage and lets go of the array, which earlier views and operations still read.
    tensor.untyped_storage()._stoker_array = array  # type: ignore[attr-defined]
    return tensor


def restore(memory: Any, flavor: int) -> Any:
    array = numpy.asarray(memory)
    if flavor == PLAIN:
        return array
    if flavor == SCALAR:
        return array[()]
    if flavor == TORCH:
        return as_tensor(array)
    from PIL import Image

    return Image.fromarray(array)


def private_copy(value: Any) -> Any:
    """So that a step that changes its sample in place doesn't change the data set."""
    kind = type(value)
    if kind is dict:
        return {key: private_copy(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(map(private_copy, value))
    if kind is numpy.ndarray:
        return value.copy()
    return value.clone() if kind is getattr(sys.modules.get("torch"), "Tensor", None) else value
