"""Shortens `RandomResizedCrop`'s choice of a box, whose Python would be the largest part of describing a sample.

The draws come from torch's generator, through the same kernels and in the same order. What is saved is making a
dozen small tensors for each.
"""

import functools
import math
import sys
import threading
from typing import Any

import torch
from PIL import Image

from ...lazy.fetch import current
from ...lazy.lookup_table import bytes_of
from ...lazy.replay import modes_are_active
from ...patching import Function, replace, wrap
from ..declaration import Binding, Operator, declare

_V1 = "torchvision.transforms.transforms"
_V2 = "torchvision.transforms.v2._geometry"
_ATTEMPTS = 10
_PAIRS = (tuple, list)


def _install_v1(module: Any, _: str) -> None:
    kind = module.RandomResizedCrop
    stock = kind.get_params

    def get_params(img: Any, scale: Any, ratio: Any) -> Any:
        if not (_applies(img, scale) and _is_pair(ratio) and min(ratio) > 0):
            return stock(img, scale, ratio)
        return _draw(img.size, scale, ratio, _logarithms(*ratio))

    kind.get_params = staticmethod(wrap(stock, get_params))


def _install_v2(module: Any, _: str) -> None:
    def make_hook(stock: Function) -> Function:
        def make_params(self: Any, flat_inputs: Any) -> Any:
            if len(flat_inputs) != 1 or not _applies(flat_inputs[0], self.scale):
                return stock(self, flat_inputs)
            top, left, height, width = _draw(flat_inputs[0].size, self.scale, self.ratio, self._log_ratio.tolist())
            return {"top": top, "left": left, "height": height, "width": width}

        return make_params

    replace(module.RandomResizedCrop, "make_params", make_hook)


def _is_pair(values: Any) -> bool:
    return type(values) in _PAIRS and len(values) == 2 and {type(values[0]), type(values[1])} <= {int, float}


def _applies(image: Any, scale: Any) -> bool:
    fetch = current.fetch
    if fetch is None or not isinstance(image, Image.Image) or not _is_pair(scale):
        return False
    return torch.get_default_dtype() is torch.float32 and not modes_are_active() and bool(fetch.variant("random crop"))


@functools.lru_cache(maxsize=16, typed=True)
def _logarithms(low: float, high: float) -> list[float]:
    return torch.log(torch.tensor((low, high))).tolist()


class _Scratch(threading.local):
    def __init__(self) -> None:
        # An inference tensor could not be written outside inference mode.
        with torch._C._InferenceMode(False):
            self.real = torch.empty(1, dtype=torch.float32, device="cpu")
            self.whole = torch.empty(1, dtype=torch.int64, device="cpu")


_scratch = _Scratch()


def _draw(size: tuple[int, int], scale: Any, ratio: Any, logarithms: list[float]) -> tuple[int, int, int, int]:
    """Top, left, height and width."""
    (full_width, full_height), real, whole = size, _scratch.real, _scratch.whole
    for _ in range(_ATTEMPTS):
        area = full_width * full_height * real.uniform_(*scale).item()
        aspect = real.uniform_(*logarithms).exp_().item()
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= full_width and 0 < height <= full_height:
            top = int(whole.random_(0, full_height - height + 1).item())
            return top, int(whole.random_(0, full_width - width + 1).item()), height, width
    # The largest centred box whose aspect ratio is in range.
    aspect = full_width / full_height
    height = round(full_width / min(ratio)) if aspect < min(ratio) else full_height
    width = round(full_height * max(ratio)) if aspect > max(ratio) else full_width
    return (full_height - height) // 2, (full_width - width) // 2, height, width


def _probe(image: Any) -> list[Any]:
    """The only probe that draws random numbers, and it puts the generator back as it was."""
    v1, v2 = sys.modules[_V1], sys.modules.get(_V2)
    generator, results = torch.default_generator, []
    state = generator.get_state()
    try:
        generator.manual_seed(0)
        for each, scale, ratio in (
            (image, (0.08, 1), (3 / 4, 4 / 3)),
            (Image.new("1", (31, 900)), (0.2, 0.9), (0.5, 3)),
        ):
            results += [v1.RandomResizedCrop.get_params(each, scale, ratio) for _ in range(40)]
            if v2 is not None:
                results += [v2.RandomResizedCrop(8, scale, ratio).make_params([each]) for _ in range(40)]
        return [(results, bytes_of(generator.get_state()))]
    finally:
        generator.set_state(state)


declare(
    Operator(
        "random crop",
        takes="image",
        covers="`RandomResizedCrop`'s random draws, with less Python",
        refuses="A default dtype other than `float32`",
        native=[],
        bindings=[Binding(_V1, _install_v1), Binding(_V2, _install_v2)],
        probe=_probe,
        modes=["L"],
        size=(500, 375),
    )
)
