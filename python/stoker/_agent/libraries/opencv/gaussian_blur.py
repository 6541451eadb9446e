"""`cv2.GaussianBlur` of floats with a long kernel, which is how elastic transforms smooth their noise."""

import sys
from typing import Any

import numpy as np

from .... import _native
from ...lazy.array import Array
from ...lazy.fetch import current
from ...report.timing import clock
from ..declaration import Operator, declare
from .border import BORDERS
from .calls import at_once, checked, stock

_NAME = "OpenCV's Gaussian blur"
_LEAST_TAPS, _MOST_TAPS = 49, 4095
# The most floats in one of OpenCV's vectors.
_LANES = 16
_DEFAULT_BORDER = 4


def _bind(
    array: Array,
    ksize: Any,
    sigmaX: Any,
    dst: Any = None,
    sigmaY: Any = 0,
    borderType: Any = _DEFAULT_BORDER,
) -> Array | None:
    fetch = current.fetch
    if array.dtype != np.float32 or array.ndim != 2 or min(array.shape) < 32 or fetch is None:
        return None
    if dst is not None and not (dst is array and array.flags.carray):
        return None
    are_numbers = type(sigmaX) in (int, float) and type(sigmaY) in (int, float) and type(borderType) is int
    if not are_numbers or not 0 < sigmaX < _MOST_TAPS or sigmaY not in (0, sigmaX) or not BORDERS.get(borderType or -1):
        return None
    if type(ksize) is not tuple or [type(side) for side in ksize] != [int, int] or ksize[0] != ksize[1]:
        return None
    taps = ksize[0] or round(sigmaX * 8 + 1) | 1
    if not _LEAST_TAPS <= taps <= _MOST_TAPS or taps % 2 == 0 or not fetch.variant(_NAME):
        return None
    # Past the last whole vector, which products are fused was the compiler's choice. So OpenCV makes those columns.
    width = array.shape[1]
    whole = width - width % _LANES
    needed = (whole - taps // 2) // _LANES * _LANES if whole < width else width
    # Sums of infinities and NaNs may differ in their bits.
    if 2 * needed < width or not -1e30 < array.min() <= array.max() < 1e30:
        return None
    start = clock()
    before, out = (array.copy(), array) if dst is not None else (array, array.copy())
    _blur(out, taps, sigmaX, borderType)
    if whole < width:
        out[:, whole:] = _stock(before[:, needed:], ksize, sigmaX, borderType)[:, whole - needed :]
    replay = (None, _stock, (before, ksize, sigmaX, borderType))
    return checked(out, "GaussianBlur", _NAME, start, array.size * taps, replay)


def _blur(array: Array, taps: int, sigma: float, border: int) -> None:
    """In place."""
    cv2 = sys.modules["cv2"]
    kernel = cv2.getGaussianKernel(taps, sigma, cv2.CV_32F).ravel().tolist()
    _native.blur_floats(array.ctypes.data, array.shape[::-1], kernel, BORDERS[border])


def _stock(array: Array, ksize: tuple[int, int], sigma: float, border: int) -> Any:
    return stock("GaussianBlur")(array, ksize, sigma, borderType=border)


def _probe(image: Any) -> list[Any]:
    array = np.asarray(image)[:, :309].astype(np.float32) / 99 - 1
    cases = [((0, 0), 6, 1), ((0, 0), 7.3, 2), ((51, 51), 50.0, 4)]
    if current.fetch is None:
        return [(_stock(array, *case).tobytes(),) for case in cases]
    results = [_bind(array, ksize, sigma, borderType=border) for ksize, sigma, border in cases]
    return [(None if result is None else result.tobytes(),) for result in results]


declare(
    Operator(
        _NAME,
        takes="array",
        covers="`cv2.GaussianBlur` of one channel of `float32`, with a square kernel of 49 to 4,095 taps",
        refuses="A constant border, and a width that is no multiple of 16 and less than the kernel's",
        native=[],
        bindings=[at_once("GaussianBlur", _bind)],
        probe=_probe,
        modes=["L"],
        size=(309, 64),
    )
)
