"""Shortens `RandomResizedCrop`, whose Python would be the largest part of describing a sample.

The draws come from torch's generator, through the same kernels and in the same order. What is saved is making a
dozen small tensors for each, and then two dozen calls that check arguments.
"""

import functools
import math
import os
import threading
from typing import Any

import torch
from PIL import Image

from ...lazy.fetch import current
from ...lazy.image import RecordedCore
from ...lazy.replay import modes_are_active
from ...patching import Function, replace, wrap

_ATTEMPTS = 10
_PAIRS = (tuple, list)


def install(module: Any) -> None:
    kind = module.RandomResizedCrop
    stock = kind.get_params

    def get_params(img: Any, scale: Any, ratio: Any) -> Any:
        if not (_applies(img, scale) and _is_pair(ratio) and min(ratio) > 0):
            return stock(img, scale, ratio)
        return _draw(img.size, scale, ratio, _logarithms(*ratio))

    kind.get_params = staticmethod(wrap(stock, get_params))


def install_functional(module: Any) -> None:
    filters, pil = module.pil_modes_mapping, module.F_pil

    def shortcut(
        img: Any, top: Any, left: Any, height: Any, width: Any, size: Any, interpolation: Any, antialias: Any = True
    ) -> Any:
        fetch = current.fetch
        core: Any = img._im if type(img) is Image.Image else None
        if fetch is None or type(core) is not RecordedCore or not core.is_open() or core.bands == 4 or img.palette:
            return None
        if antialias is not True or type(interpolation) is not module.InterpolationMode or type(size) not in _PAIRS:
            return None
        if tuple(map(type, (top, left, height, width, *size))) != (int,) * 6 or (height, width) == tuple(size):
            return None
        # Pillow has ways of its own with very long and very large images.
        is_usual = 0 < height < 50 * width and width * height <= (Image.MAX_IMAGE_PIXELS or 1 << 62)
        skipped = (module.crop, module.resize, pil.crop, pil.resize, Image.Image.crop, Image.Image.resize)
        if not is_usual or min(size) < 1 or not _are_stock(skipped) or not fetch.variant("resized crop"):
            return None
        cropped = core.crop((left, top, left + width, top + height))
        return img._new(cropped.resize((size[1], size[0]), filters[interpolation], (0, 0, width, height)))

    def make_hook(stock: Function) -> Function:
        def resized_crop(*arguments: Any, **keywords: Any) -> Any:
            is_plain = len(arguments) == 7 and keywords.keys() <= {"antialias"}
            result = shortcut(*arguments, **keywords) if is_plain else None
            return stock(*arguments, **keywords) if result is None else result

        return resized_crop

    replace(module, "resized_crop", make_hook)


@functools.lru_cache(maxsize=1)
def _are_stock(functions: tuple[Any, ...]) -> bool:
    files = (getattr(getattr(function, "__code__", None), "co_filename", "") for function in functions)
    return all(os.path.dirname(file).endswith(("/PIL", "/torchvision/transforms")) for file in files)


def install_v2(module: Any) -> None:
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
