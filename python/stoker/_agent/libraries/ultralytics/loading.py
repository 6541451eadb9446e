"""A data set's `load_image`, whose decode and resize become one recipe. That repeats, so it can come from the cache."""

import sys
from typing import Any

import numpy as np

from ...lazy.array import RecordedArray
from ...lazy.array_proxy import NEED_ARRAYS, ArrayProxy, is_proxy
from ...lazy.fetch import current
from ...patching import Function
from ..declaration import add_bindings, hook
from ..opencv.decode import recorded_file
from . import substitutes
from .substitutes import CODE, is_called_from, substitute

_BASE, _PATCHES = "ultralytics.data.base", "ultralytics.utils.patches"


class _Library:
    load_image: Function


def _decode(file: Any, flags: Any, /) -> ArrayProxy | None:
    fetch = current.fetch
    is_file = type(file) is np.ndarray and file.dtype == np.uint8 and file.ndim == 1 and type(flags) is int
    if fetch is None or not is_file or not is_called_from(_load, _BASE, _PATCHES):
        return None
    if not CODE.is_all_that_runs(None, _Library.load_image, NEED_ARRAYS):
        return None
    decoded = recorded_file(file.tobytes(), flags, fetch, True)
    if decoded is None:
        return None
    return ArrayProxy.of(RecordedArray.of_recipe(decoded.recipe, decoded.replay, decoded.origin, is_flat=True))


_OPENCV = {**substitutes.OPENCV, "imdecode": _decode}


def _hook_load_image(stock: Function) -> Function:
    _Library.load_image = stock

    def load_image(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if current.fetch is None or not arguments:
            return stock(self, *arguments, **keywords)
        if not all(substitute(sys.modules[name], "cv2", "cv2", _OPENCV) for name in (_BASE, _PATCHES)):
            return stock(self, *arguments, **keywords)
        return _load(stock, self, arguments, keywords)

    return load_image


def _load(stock: Function, dataset: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    result = stock(dataset, *arguments, **keywords)
    if not is_proxy(result[0]):
        return result
    # The data set keeps its recent images, where a script can see them.
    image = result[0].array()
    if dataset.ims[arguments[0]] is result[0]:
        dataset.ims[arguments[0]] = image
    return image, *result[1:]


add_bindings(hook(_BASE, "BaseDataset.load_image", _hook_load_image))
