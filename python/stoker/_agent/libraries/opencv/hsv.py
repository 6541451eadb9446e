"""`cv2.cvtColor` to and from 8-bit HSV."""

import sys
from typing import Any

import numpy as np

from ...._native import Recipe
from ...lazy.array import Array, RecordedArray
from ..declaration import Operator, declare
from .arrays import is_optimized, on_arrays

_OPERATOR = "OpenCV's HSV"
# OpenCV's codes, and whether blue comes first.
TO_HSV, FROM_HSV = {40: True, 41: False}, {54: True, 55: False}
# The pixels in one of OpenCV's vectors, and whether its compiler fused a multiplication.
_BUILDS = {f"{lanes} lanes{', fused' * fuses}": (lanes, fuses) for fuses in (True, False) for lanes in (32, 64, 16, 0)}
# Few colours show whether it did: the first two when truncated, and the others when rounded.
_TELLING = [(110, 125, 153), (55, 180, 136), (163, 187, 225), (57, 51, 125)]


def to_hsv(image: RecordedArray, code: int) -> RecordedArray:
    def record(_: str, recipe: Recipe) -> Recipe | None:
        return recipe.then("opencv_to_hsv", TO_HSV[code]) if code in TO_HSV else None

    return image.then(_OPERATOR, record, _stock, code)


def from_hsv(image: RecordedArray, code: int) -> RecordedArray:
    def record(build: str, recipe: Recipe) -> Recipe | None:
        is_known = code in FROM_HSV and is_optimized()
        return recipe.then("opencv_from_hsv", FROM_HSV[code], *_BUILDS[build]) if is_known else None

    return image.then(_OPERATOR, record, _stock, code)


def _stock(array: Array, code: int) -> Any:
    return sys.modules["cv2"].cvtColor(array, code)


def _steps(image: RecordedArray) -> list[RecordedArray]:
    # Each width of vector leaves another tail of these rows.
    telling = RecordedArray.of(np.array(_TELLING, np.uint8)[:, None].repeat(127, 1))
    colours = [from_hsv(it, code) for it in (image, telling) for code in FROM_HSV]
    return [*(to_hsv(image, code) for code in TO_HSV), *colours, colours[0].crop(slice(3, 9), slice(50, None))]


declare(
    Operator(
        _OPERATOR,
        takes="array",
        covers="`cv2.cvtColor` between HSV and RGB or BGR",
        refuses="The `_FULL` codes",
        native=["opencv_to_hsv", "opencv_from_hsv"],
        bindings=[],
        probe=on_arrays(_steps),
        modes=["RGB"],
        size=(115, 38),
        needs=["cv2"],
        variants=list(_BUILDS),
    )
)
