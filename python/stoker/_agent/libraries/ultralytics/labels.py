"""Saves Python's time on labels. Each image of a mosaic starts with a deep copy of its own, and with resampling its
polygons, and most of those images were in a recent mosaic too."""

import copy
import functools
import inspect
from typing import Any

import numpy as np

from ...lazy.fetch import current
from ...patching import wrap
from ..declaration import Binding, add_bindings
from .substitutes import CODE

_UNCHANGING = {str, int, float, bool, type(None)}
# At most 16 MB of results, and as much of their keys.
_MOST_POLYGONS, _MOST_POINTS = 2048, 1000


def _copy_of(value: Any, seen: set[int]) -> Any:
    """Raises TypeError unless `value` is plain data, no part of which is in it twice."""
    kind = type(value)
    if kind in _UNCHANGING or (kind is tuple and _UNCHANGING.issuperset(map(type, value))):
        return value
    if id(value) not in seen:
        seen.add(id(value))
        if kind is np.ndarray and not value.dtype.hasobject:
            return value.copy("K")
        if kind is list:
            return [_copy_of(item, seen) for item in value]
        if kind is dict and _UNCHANGING.issuperset(map(type, value)):
            return {key: _copy_of(item, seen) for key, item in value.items()}
    raise TypeError


def _deepcopy(value: Any, *arguments: Any, **keywords: Any) -> Any:
    if current.fetch is not None and not arguments and not keywords:
        try:
            return _copy_of(value, set())
        except TypeError:
            pass
    return copy.deepcopy(value, *arguments, **keywords)


def _install_deepcopy(module: Any, _: str) -> None:
    if getattr(module, "deepcopy", None) is copy.deepcopy:
        module.deepcopy = _deepcopy


def _is_small(polygon: Any) -> bool:
    is_plain = type(polygon) is np.ndarray and polygon.dtype == np.float32 and polygon.shape[1:] == (2,)
    return is_plain and 0 < len(polygon) < _MOST_POINTS


def _install_resampling(module: Any, _: str) -> None:
    stock: Any = getattr(module, "resample_segments", None)

    @functools.lru_cache(_MOST_POLYGONS)
    def resampled(points: bytes, count: int) -> Any:
        return stock([np.frombuffer(points, np.float32).reshape(-1, 2)], count)[0]

    def resample(segments: Any, n: Any = 1000) -> Any:
        is_known = type(segments) is list and type(n) is int and n <= _MOST_POINTS and all(map(_is_small, segments))
        if current.fetch is None or not is_known or not segments or not CODE.is_all_that_runs(None, stock):
            return stock(segments, n)
        segments[:] = [it if len(it) == n else resampled(it.tobytes(), n).copy("K") for it in segments]
        return segments

    if inspect.isfunction(stock) and inspect.getfullargspec(stock)[:4] == (["segments", "n"], None, None, (1000,)):
        module.resample_segments = wrap(stock, resample)


add_bindings(
    Binding("ultralytics.data.base", _install_deepcopy), Binding("ultralytics.data.dataset", _install_resampling)
)
