"""`cv2.warpAffine` and `cv2.warpPerspective`."""

import sys
from typing import Any

from ...lazy.array import Array, RecordedArray


def warp(
    image: RecordedArray, matrix: Array, size: tuple[int, int], flags: int = 1, border: int = 0, value: Any = None
) -> RecordedArray:
    """A matrix of two rows is affine, and one of three a perspective."""
    return image.by_stock(_stock, matrix, size, flags, border, value)


def _stock(array: Array, matrix: Array, size: tuple[int, int], flags: int, border: int, value: Any) -> Any:
    function = getattr(sys.modules["cv2"], "warpAffine" if len(matrix) == 2 else "warpPerspective")
    return function(array, matrix, size, flags=flags, borderMode=border, borderValue=value)
