"""NumPy's steps on a recorded array, and what the probes of all steps on arrays share."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...lazy.array import OPERATOR, Array, RecordedArray
from ...lazy.fetch import current
from ..declaration import Operator, Probe, declare


def is_optimized() -> bool:
    """A script may switch OpenCV's vector code or Intel's IPP off at any time, and other loops round differently."""
    cv2 = sys.modules["cv2"]
    return bool(cv2.useOptimized() and (cv2.ipp.useIPP() or not cv2.ipp.getIppVersion().startswith("ipp")))


def on_arrays(steps: Callable[[RecordedArray], list[RecordedArray]]) -> Probe:
    """A probe that takes `steps` from its image, as an array."""

    def probe(image: Any) -> list[Any]:
        results = steps(RecordedArray.of(np.asarray(image)))
        if current.fetch is not None and any(result.real is not None for result in results):
            raise RuntimeError("the operation was not recorded")
        return [(array.tobytes(), array.shape, array.dtype.name) for array in map(RecordedArray.array, results)]

    return probe


def _standardize(array: Array) -> Array:
    return (array.astype(np.float32) - np.float32(116.3)) / np.float32(57.1)


def _steps(image: RecordedArray) -> list[RecordedArray]:
    boxes, part = [(2, 3, 11, 9), (30, 20, 99, 99)], image.crop(slice(3, 30), slice(5, -2))
    return [
        part.contiguous(),
        *(image.turn(swaps=bool(it & 1), mirrors=bool(it & 2), flips=bool(it & 4)) for it in range(1, 8)),
        image.with_channel_axis().pick_channels([-1 % image.channels, 0, 0]),
        RecordedArray.full((50, 70, *image.shape[2:]), 114).paste(part, 4, 7).crop(slice(9, 40), slice(None)),
        image.pointwise(np.invert).fill(boxes, np.array(9, np.uint8)),
        image.pointwise(_standardize).turn(mirrors=True).fill(boxes, np.array(0.5, np.float32)),
    ]


declare(
    Operator(
        OPERATOR,
        takes="array",
        covers="NumPy's slices, flips, transposes, pastes and casts, and `cv2.LUT`",
        refuses="Other than `uint8` in 1 or 3 channels",
        native=["cast", "crop", "erase", "pad", "paste", "permute", "table", "transpose"],
        bindings=[],
        probe=on_arrays(_steps),
        needs=["numpy"],
    )
)
