"""`np.ascontiguousarray` of a picture that has been mirrored, turned or given another order of channels.

NumPy copies such a view three bytes at a time. The hook is only in workers, and only without Numba: compilers know
NumPy's functions by their identity.
"""

import sys
from typing import Any

import numpy as np
import torch

from ...lazy.array import Array, RecordedArray
from ...lazy.fetch import contain, current
from ...patching import Function, replace
from ..declaration import add_bindings, hook

_SITE = "np.ascontiguousarray"
_LEAST_VALUES = 1 << 16
_STOCK = np.ascontiguousarray


def _hook_fetcher(stock: Function) -> Function:
    def construct(*arguments: Any, **keywords: Any) -> None:
        is_safe = torch.utils.data.get_worker_info() is not None and "numba" not in sys.modules
        if is_safe and np.ascontiguousarray is _STOCK:
            replace(np, "ascontiguousarray", _hook)
        stock(*arguments, **keywords)

    return construct


def _hook(stock: Function) -> Function:
    def ascontiguousarray(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and type(array := arguments[0]) is np.ndarray and array.size >= _LEAST_VALUES:
            try:
                if not keywords and current.fetch is not None and (result := _copy(array)) is not None:
                    return result
            except BaseException as error:
                contain(error)
        return stock(*arguments, **keywords)

    return ascontiguousarray


def _copy(array: Array) -> Array | None:
    if array.shape[2:] != (3,) or array.dtype != np.uint8 or array.strides[1:] == (3, 1) or array.flags.c_contiguous:
        return None
    swaps = abs(array.strides[0]) == 3
    flips, mirrors = array.strides[0] < 0, array.strides[1] < 0
    upright = array[:: -1 if flips else 1, :: -1 if mirrors else 1]
    image = RecordedArray.of(upright.swapaxes(0, 1) if swaps else upright, _SITE)
    if image.array().strides[1:] not in ((3, 1), (3, -1), (1, array.shape[0] * array.shape[1])):
        return None
    if not image.is_recordable():
        return None
    # The stock call is the one on the script's own view.
    result = image.turn(swaps=swaps, mirrors=mirrors, flips=flips).contiguous()
    result.replay = (None, _STOCK, (array,))
    return result.array()


add_bindings(hook("torch.utils.data._utils.fetch", "_BaseDatasetFetcher.__init__", _hook_fetcher))
