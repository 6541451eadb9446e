"""The random draws of torchvision's commonest transforms.

They come from torch's generator, through the same kernels and in the same order. What is saved is making a dozen small
tensors for each.
"""

import array
import functools
import math
import threading
from typing import Any

import torch

_ATTEMPTS = 10


class _Scratch(threading.local):
    def __init__(self) -> None:
        # An inference tensor could not be written outside inference mode.
        with torch._C._InferenceMode(False):
            self.real = torch.empty(1, dtype=torch.float32, device="cpu")
            self.whole = torch.empty(1, dtype=torch.int64, device="cpu")


_scratch = _Scratch()


def happens(probability: float) -> bool:
    """`torch.rand(1) < probability`, which compares in `float32`."""
    return _scratch.real.uniform_().item() < array.array("f", [probability])[0]


@functools.lru_cache(maxsize=16, typed=True)
def logarithms(low: float, high: float) -> list[float]:
    return torch.log(torch.tensor((low, high))).tolist()


def crop_box(size: tuple[int, int], scale: Any, ratio: Any, log_ratio: list[float]) -> tuple[int, int, int, int]:
    """`RandomResizedCrop`'s top, left, height and width."""
    (full_width, full_height), real, whole = size, _scratch.real, _scratch.whole
    for _ in range(_ATTEMPTS):
        area = full_width * full_height * real.uniform_(*scale).item()
        aspect = real.uniform_(*log_ratio).exp_().item()
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= full_width and 0 < height <= full_height:
            top = int(whole.random_(0, full_height - height + 1).item())
            return top, int(whole.random_(0, full_width - width + 1).item()), height, width
    # The largest centred box whose aspect ratio is in range.
    aspect = full_width / full_height
    height = round(full_width / min(ratio)) if aspect < min(ratio) else full_height
    width = round(full_height * max(ratio)) if aspect > max(ratio) else full_width
    return (full_height - height) // 2, (full_width - width) // 2, height, width
