"""`cv2.resize`."""

import sys
from typing import Any

from ...lazy.array import Array, RecordedArray


def resize(image: RecordedArray, size: tuple[int, int], interpolation: int = 1) -> RecordedArray:
    """To a width and a height."""
    return image.by_stock(_stock, size, interpolation)


def _stock(array: Array, size: tuple[int, int], interpolation: int) -> Any:
    return sys.modules["cv2"].resize(array, size, interpolation=interpolation)
