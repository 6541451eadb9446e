"""Goes from `resized_crop` straight to the recipe, past two dozen calls that check arguments."""

import functools
import os
import sys
from typing import Any

from PIL import Image

from ...lazy.fetch import current
from ...lazy.image import RecordedCore
from ...patching import Function, replace
from ..declaration import Binding, Operator, declare
from .bindings import V1

_PAIRS = (tuple, list)


def _install(module: Any, operator: str) -> None:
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
        if not is_usual or min(size) < 1 or not _are_stock(skipped) or not fetch.variant(operator):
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


def _probe(image: Any) -> list[Any]:
    v1 = sys.modules[V1]
    cases = (
        (3, 4, 30, 21, [16, 40], v1.InterpolationMode.BILINEAR),
        (-2, 9, 9, 50, (7, 7), v1.InterpolationMode.NEAREST),
    )
    return [v1.resized_crop(image, *case) for case in cases]


declare(
    Operator(
        "resized crop",
        takes="image",
        covers="v1's `resized_crop`, with less Python",
        refuses="",
        native=["crop", "resize"],
        bindings=[Binding(V1, _install)],
        probe=_probe,
    )
)
