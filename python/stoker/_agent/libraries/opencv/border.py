"""`cv2.copyMakeBorder`."""

import sys
from typing import Any

from ...._native import Recipe
from ...lazy.array import Array, RecordedArray
from ..declaration import Operator, declare
from .arrays import on_arrays

# OpenCV's numbers, and the names of the same borders in NumPy.
BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 4: "reflect"}


def color_of(value: Any) -> tuple[int, ...] | None:
    """The three bytes that OpenCV makes of a `Scalar`. One number is only the first of them."""
    values = () if value is None else value if type(value) in (tuple, list) else (value,)
    if len(values) > 4 or not all(type(it) in (int, float) and -1e9 < it < 1e9 for it in values):
        return None
    return (*[min(max(round(it), 0), 255) for it in values], 0, 0, 0)[:3]


def make_border(
    image: RecordedArray, sides: tuple[int, int, int, int], border: int, value: Any = None
) -> RecordedArray:
    """`sides` are in OpenCV's order: top, bottom, left and right."""
    (top, bottom, left, right), color = sides, color_of(value)
    if color is None or border not in BORDERS or not all(type(side) is int for side in sides):
        return image.by_stock(_stock, sides, border, value)

    def record(_: str, recipe: Recipe) -> Recipe | None:
        return recipe.then("pad", (left, top, right, bottom), BORDERS[border], color)

    return image.then("OpenCV's border", record, _stock, sides, border, frozen(value), is_flat=True)


def frozen(value: Any) -> Any:
    return tuple(value) if type(value) is list else value


def _stock(array: Array, sides: tuple[int, ...], border: int, value: Any) -> Any:
    return sys.modules["cv2"].copyMakeBorder(array, *sides, border, value=value)


def _steps(image: RecordedArray) -> list[RecordedArray]:
    constants = [make_border(image, (1, 2, 3, 4), 0, it) for it in (None, 114, 2.5, (1.5, 300, -4), [7.0] * 3)]
    return [*constants, *(make_border(image, (3, 90, 120, 0), border) for border in BORDERS)]


declare(
    Operator(
        "OpenCV's border",
        takes="array",
        covers="`cv2.copyMakeBorder`",
        refuses="`BORDER_WRAP`",
        native=["pad"],
        bindings=[],
        probe=on_arrays(_steps),
        needs=["cv2"],
    )
)
