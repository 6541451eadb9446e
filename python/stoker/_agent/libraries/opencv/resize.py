"""`cv2.resize`."""

from typing import Any

import numpy as np

from .... import _native
from ...lazy.array import Array, RecordedArray
from ...lazy.fetch import current
from ...report.timing import clock
from ..declaration import Operator, declare
from .arrays import is_optimized, on_arrays
from .calls import at_once, checked, size_of, stock

_NAME = "OpenCV's resize"
_NEAREST, _LINEAR = 0, 1
# OpenCV skips the rows that it has no use for. Past this many inputs for each output, that beats copying them all.
_MOST_SHRINKING = 6


def resize(image: RecordedArray, size: tuple[int, int], interpolation: int = _LINEAR) -> RecordedArray:
    """To a width and a height."""
    is_known = size_of(size) and type(interpolation) is int and interpolation in (_NEAREST, _LINEAR)
    if not is_known or not is_optimized():
        return image.by_stock(_stock, size, interpolation)
    if image.recipe is None and image.shape[0] * image.shape[1] > _MOST_SHRINKING * size[0] * size[1]:
        return image.by_stock(_stock, size, interpolation)
    step = ("opencv_resize", size, interpolation == _LINEAR)
    return image.then(_NAME, lambda _, it: it.then(*step), _stock, tuple(size), interpolation, is_flat=True)


def _stock(array: Array, size: tuple[int, int], interpolation: int) -> Any:
    return stock("resize")(array, size, interpolation=interpolation)


def _bind(array: Array, dsize: Any, dst: Any = None, fx: Any = 0, fy: Any = 0, interpolation: Any = _LINEAR) -> Any:
    """A plain call is computed from the array's own memory, since copies would cost all of the gain."""
    size, fetch = size_of(dsize), current.fetch
    is_plain = dst is None and type(fx) in (int, float) and type(fy) in (int, float) and type(interpolation) is int
    if not (is_plain and size and fetch and interpolation == _LINEAR and array.dtype == np.uint8):
        return None
    if (array.shape[2:], array.strides[1:]) not in (((), (1,)), ((3,), (3, 1))) or max(array.shape) >= 1 << 15:
        return None
    # OpenCV is as quick to copy, to halve, and to take a few columns of many.
    (height, width), start = array.shape[:2], clock()
    if size in ((width, height), (width / 2, height / 2)) or width > 4 * size[0] or not fetch.variant(_NAME):
        return None
    out = np.empty((*size[::-1], *array.shape[2:]), np.uint8)
    _native.resize_bytes(array.ctypes.data, (*array.shape, 1)[:3], array.strides[0], out.ctypes.data, size)
    return checked(out, "resize", _NAME, start, out.size, (None, _stock, (array, size, _LINEAR)))


def _steps(image: RecordedArray) -> list[RecordedArray]:
    # Some builds have their own code for whole ratios.
    sizes = [
        (131, 97),
        (333, 251),
        (200, 120),
        (100, 60),
        (400, 240),
        (800, 480),
        (50, 30),
        (25, 15),
        (150, 90),
        (7, 300),
    ]
    image.is_recordable()
    return [resize(image, size, interpolation) for size in sizes for interpolation in (_NEAREST, _LINEAR)]


declare(
    Operator(
        _NAME,
        takes="array",
        covers="`cv2.resize`, nearest or linear. A script's own calls too, if they are linear.",
        refuses="Other interpolations, `fx` and `fy`, `dst`",
        native=["opencv_resize"],
        bindings=[at_once("resize", _bind)],
        probe=on_arrays(_steps),
        size=(200, 120),
    )
)
