"""`cv2.warpAffine`, `warpPerspective` and `remap`.

OpenCV 4 computes positions in fixed point, and OpenCV 5 in floats. Some builds of 5 give the warps whose border does
not mirror to Intel's IPP, whose sums depend on how it divides the work. Those are left to OpenCV, unless
they only scale and shift.
"""

import math
import sys
from typing import Any

import numpy as np

from ...._native import Recipe
from ...lazy.array import Array, RecordedArray
from ...lazy.fetch import current
from ..declaration import Operator, declare
from .arrays import is_optimized, on_arrays
from .border import BORDERS, color_of, frozen
from .calls import size_of, stock

_WARP, _REMAP = "OpenCV's warps", "OpenCV's remap"
_SCALE = "IPP's scaling"
_FIXED, _FLOAT, _MIRRORS = "fixed point", "floats", "floats, with borders that mirror"
_NEAREST, _LINEAR, _INVERSE = 0, 1, 16
_CONSTANT, _EDGE = 0, 1
# How far the widest interpolation reads from a position, with room for rounding.
_REACH = 6
_SLIVER = 8


def warp(
    image: RecordedArray, matrix: Array, size: tuple[int, int], flags: int = 1, border: int = 0, value: Any = None
) -> RecordedArray:
    """A matrix of two rows is affine, and one of three a perspective."""
    arguments: tuple[Any, ...] = (matrix, size, flags, border, value)
    inverse = _inverse(matrix, flags) if type(flags) is type(border) is int and size_of(size) else None
    if inverse is None:
        return image.by_stock(_stock_warp, *arguments)
    variant, color = _variant(_WARP, flags & ~_INVERSE, border), color_of(value)
    if (
        variant is None
        and color is not None
        and _is_scaled_by_ipp(inverse, flags, border)
        and overlaps(image.shape, inverse, size)
    ):
        step: tuple[Any, ...] = ("ipp_scale", size, [inverse[index] for index in (0, 2, 4, 5)], color)
        arguments = (matrix.copy(), tuple(size), flags, border, frozen(value))
        return image.then(_SCALE, lambda _, it: it.then(*step), _stock_warp, *arguments, is_flat=True)
    if variant is None or color is None:
        return RecordedArray.of(_stock_warp(_source(image, inverse, size, border), *arguments), image.site)
    step = ("opencv_warp", size, inverse, flags & _LINEAR, variant == _FIXED, BORDERS[border], color)
    arguments = (matrix.copy(), tuple(size), flags, border, frozen(value))
    return image.then(_WARP, lambda _, it: it.then(*step), _stock_warp, *arguments, is_flat=True)


def _variant(operator: str, interpolation: int, border: int) -> str | None:
    """How this call must be computed, if it can be."""
    fetch = current.fetch
    if fetch is None or interpolation not in (_NEAREST, _LINEAR) or border not in BORDERS or not is_optimized():
        return None
    variant = fetch.variant(operator)
    return None if variant == _MIRRORS and border in (_CONSTANT, _EDGE) else variant


def _is_scaled_by_ipp(inverse: list[float], flags: int, border: int) -> bool:
    fetch = current.fetch
    if fetch is None or len(inverse) > 6 or inverse[1] or inverse[3] or (flags, border) != (_LINEAR, _CONSTANT):
        return False
    return fetch.variant(_WARP) == _MIRRORS and is_optimized()


def overlaps(shape: tuple[int, ...], inverse: list[float], size: tuple[int, int]) -> bool:
    """Whether a scaled image shows more than a sliver of its input. IPP computes a sliver in some other way."""
    for step, start, outputs, inputs in (*inverse[0:3:2], size[0], shape[1]), (*inverse[4:], size[1], shape[0]):
        if not min(start + step * (outputs - 1), inputs - 1) - max(start, 0) >= _SLIVER * max(step, 1):
            return False
    return True


def _inverse(matrix: Any, flags: int) -> list[float] | None:
    """The matrix from an output's position to its input's, with OpenCV's rounding."""
    if type(matrix) is not np.ndarray or matrix.shape not in ((2, 3), (3, 3)) or matrix.dtype.char not in "fd":
        return None
    if len(matrix) == 3 and not flags & _INVERSE:
        matrix = sys.modules["cv2"].invert(matrix.astype(np.float64))[1]
    numbers: list[float] = matrix.ravel().tolist()
    if len(matrix) == 2 and not flags & _INVERSE:
        a, b, c, d, e, f = numbers
        scale = 1 / determinant if (determinant := a * e - b * d) else math.nan
        a, b, d, e = e * scale, b * -scale, d * -scale, a * scale
        numbers = [a, b, -a * c - b * f, d, e, -d * c - e * f]
    return numbers if all(abs(number) < 1e9 for number in numbers) else None


def _source(image: RecordedArray, inverse: list[float], size: tuple[int, int], border: int) -> Array:
    """An array for OpenCV's own warp, in which only the pixels that it reads need be right."""
    if image.real is not None or len(inverse) > 6 or border not in (_CONSTANT, _EDGE):
        return image.array()
    spans = []
    for (across, down, offset), length in ((inverse[3:], image.shape[0]), (inverse[:3], image.shape[1])):
        ends = [across * x + down * y + offset for x in (0, size[0] - 1) for y in (0, size[1] - 1)]
        if max(map(abs, (*ends, offset))) > 30_000:
            return image.array()
        start = min(max(int(min(ends)) - _REACH, 0), length - 1)
        spans.append(slice(start, min(max(int(max(ends)) + _REACH + 1, start + 1), length)))
    return image.array_within(*spans)


def _stock_warp(array: Array, matrix: Array, size: tuple[int, int], flags: int, border: int, value: Any) -> Any:
    function = stock("warpAffine" if len(matrix) == 2 else "warpPerspective")
    return function(array, matrix, size, flags=flags, borderMode=border, borderValue=value)


def remap(
    image: RecordedArray, columns: Array, rows: Array, interpolation: int, border: int = 0, value: Any = None
) -> RecordedArray:
    """By two maps, which must not change afterwards."""
    arguments, color = (columns, rows, interpolation, border, frozen(value)), color_of(value)
    are_maps = all(type(it) is np.ndarray and it.dtype == np.float32 and it.ndim == 2 for it in (columns, rows))
    is_known = are_maps and columns.shape == rows.shape and size_of(columns.shape) and columns.shape[1] < 1 << 14
    if not (is_known and color and type(interpolation) is type(border) is int):
        return image.by_stock(_stock_remap, *arguments)

    def record(variant: str, recipe: Recipe) -> Recipe | None:
        maps, (height, width) = [np.ascontiguousarray(it) for it in (columns, rows)], columns.shape
        ends = [float(it) for it in (maps[0].min(), maps[1].min(), maps[0].max(), maps[1].max())]
        inputs = [Recipe.of_memory(it.ctypes.data, (height, 4 * width, 1), (4 * width, 1, 1)) for it in maps]
        how = (interpolation, variant == _FIXED, BORDERS[border], color)
        return recipe.then("opencv_warp", (width, height), ends, *how, *inputs)

    if _variant(_REMAP, interpolation, border) is None:
        return image.by_stock(_stock_remap, *arguments)
    return image.then(_REMAP, record, _stock_remap, *arguments, is_flat=True)


def _stock_remap(array: Array, columns: Array, rows: Array, interpolation: int, border: int, value: Any) -> Any:
    return stock("remap")(array, columns, rows, interpolation, borderMode=border, borderValue=value)


# Tenths put many positions where the order of a sum decides how they round. The width leaves 15 columns over.
_SIZE, _COLOR = (111, 150), (9, 200.5, 77)
_MATRICES: tuple[Any, ...] = (
    [[3.1, 0.7, -30.3], [-0.3, 2.3, -9.5]],
    [[3.3, 0, -20.1], [0, 1.1, 180.3]],
    [[3.1, 0.7, -30.3], [-0.3, 2.3, -9.5], [0, 0, 1]],
    [[2.9, 0.3, 20.1], [0.1, 1.9, -10.7], [3e-4, -7e-4, 0.9]],
)


def _warps(image: RecordedArray) -> list[RecordedArray]:
    cases = [(np.array(it), _INVERSE) for it in _MATRICES] + [(np.linalg.inv(it), 0) for it in _MATRICES[2:]]
    cases.append((cases[-2][0][:2], 0))
    results = []
    for border in BORDERS:
        for matrix, inverse in cases:
            for interpolation in (_NEAREST, _LINEAR):
                result = warp(image, matrix, _SIZE, interpolation | inverse, border, _COLOR)
                is_left = current.fetch is not None and current.fetch.variant(_WARP) == _MIRRORS
                # Every result has to be recorded, so one that the variant leaves to OpenCV gets a further step.
                results.append(result.pointwise(np.copy) if is_left and border in (_CONSTANT, _EDGE) else result)
    return results


def _scalings(image: RecordedArray) -> list[RecordedArray]:
    """Thirds across and halves down make ties that show the order of the passes."""
    cases = [(0.75, -30.5, 1, -1.5), (1.5, -9, 2, -7), (0.2613, 3.77, 0.4171, 9.31), (3.137, 8.19, 1.171, -250.3)]
    results = [warp(image, np.array([[a, 0, b], [0, c, d]], np.float32), _SIZE, value=_COLOR) for a, b, c, d in cases]
    # A build without IPP has nothing to show.
    is_used = current.fetch is None or current.fetch.variant(_WARP) == _MIRRORS
    return results if is_used else [result.pointwise(np.copy) for result in results]


def _remaps(image: RecordedArray) -> list[RecordedArray]:
    y, x = np.indices(_SIZE[::-1])
    columns, rows = ((a * x + b * y + c).astype(np.float32) for a, b, c in _MATRICES[0])
    cases = [(interpolation, border) for interpolation in (_NEAREST, _LINEAR) for border in BORDERS]
    return [remap(image, columns, rows, *case, _COLOR) for case in cases]


declare(
    Operator(
        _WARP,
        takes="array",
        covers="`cv2.warpAffine` and `warpPerspective`, nearest or linear",
        refuses="Other interpolations, `BORDER_WRAP`, and the borders that a build gives to Intel's IPP",
        native=["opencv_warp"],
        bindings=[],
        needs=["cv2"],
        probe=on_arrays(_warps),
        size=(400, 300),
        variants=(_FIXED, _FLOAT, _MIRRORS),
    )
)
declare(
    Operator(
        _SCALE,
        takes="array",
        covers="A linear `cv2.warpAffine` that only scales and shifts, with a constant border, in builds with IPP",
        refuses="The few images in which IPP might round a pixel either way",
        native=["ipp_scale"],
        bindings=[],
        needs=["cv2"],
        probe=on_arrays(_scalings),
        size=(400, 300),
    )
)
declare(
    Operator(
        _REMAP,
        takes="array",
        covers="`cv2.remap` by two maps of `float32`, nearest or linear",
        refuses="Other maps and interpolations, `BORDER_WRAP`",
        native=["opencv_warp"],
        bindings=[],
        needs=["cv2"],
        probe=on_arrays(_remaps),
        size=(400, 300),
        variants=(_FIXED, _FLOAT),
    )
)
