"""Hooks `PIL.Image`: decides who may see a recorded core, and computes it for everyone else."""

import dis
import functools
from collections.abc import Callable
from contextlib import suppress
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

import PIL
from PIL import Image

from ...._native import Recipe
from ...lazy.fetch import current, forget_engine
from ...lazy.image import BAD_ARGUMENTS, CHANNELS, Core, RecordedCore, adopt, filter_name, image_of, snapshot
from ...patching import Function, replace
from . import decode

# These do nothing with a core but call its methods.
_TRUSTED_METHODS = ("convert", "copy", "crop", "filter", "point", "resize", "transpose")
_SKIPPED_OPCODE = dis.opmap.get("CACHE")
_DISCARDING_OPCODE = dis.opmap["POP_TOP"]

_trusted: dict[int, CodeType] = {}
_discards: dict[tuple[int, int], tuple[bool, CodeType]] = {}


def install(module: Any) -> None:
    image = module.Image
    if not isinstance(vars(image).get("im"), property):
        raise RuntimeError(f"it is Pillow {PIL.__version__}, and Stoker needs 11 or later")
    codes = [getattr(getattr(image, name), "__code__", None) for name in _TRUSTED_METHODS]
    _trusted.update({id(code): code for code in codes if code is not None and code.co_filename == module.__file__})
    image.im = property(_hook_im(image.im.fget, id(codes[_TRUSTED_METHODS.index("resize")])), image.im.fset)
    replace(image, "load", hook_load)
    replace(image, "filter", _hook_filter)
    replace(image, "transform", _hook_transform)
    # The cache names Pillow's decoder.
    forget_engine()


def install_files(module: Any) -> None:
    replace(module.ImageFile, "load", hook_load)


def install_webp(module: Any) -> None:
    replace(module.WebPImageFile, "_open", decode.hook_webp_open)
    replace(module.WebPImageFile, "load", hook_load)


def _hook_im(stock: Function, resize_code: int) -> Function:
    def im(self: Any) -> Core:
        core = self._im
        if type(core) is RecordedCore:
            if core.core is None and id(_getframe(1).f_code) in _trusted:
                return core
            core = self._im = core.compute("{} needs the pixels")
            return core
        if current.fetch is not None and id(_getframe(1).f_code) == resize_code and resize_code in _trusted:
            return _Resizable(stock(self))
        return stock(self)

    return im


class _Resizable:
    """A computed core, as `Image.resize` sees it: that step is slow enough to repay starting to record again."""

    def __init__(self, core: Core) -> None:
        self.core = core

    def __getattr__(self, name: str) -> Any:
        return getattr(self.core, name)

    def resize(self, size: Any, resample: Any, box: Any) -> Core:
        fetch = current.fetch
        worthwhile = fetch is not None and resample != Image.Resampling.NEAREST and fetch.variant("resize")
        return ((fetch and worthwhile and adopt(self.core, fetch)) or self.core).resize(size, resample, box)


def _discards_result(caller: FrameType) -> bool:
    """Whether the call in progress is a statement of its own."""
    code = caller.f_code
    key = (id(code), caller.f_lasti)
    known = _discards.get(key)
    if known is None:
        following = (opcode for opcode in code.co_code[caller.f_lasti + 2 :: 2] if opcode != _SKIPPED_OPCODE)
        if len(_discards) > 1024:
            _discards.clear()
        # Holding the code keeps its id from being reused.
        known = _discards[key] = (next(following, None) == _DISCARDING_OPCODE, code)
    return known[0]


def hook_load(stock: Function) -> Function:
    """`load` returns an object for reading and writing pixels. Nearly every caller drops it, and need not wait."""

    def load(self: Any) -> Any:
        core = self._im
        if core is None and current.fetch is not None:
            core = decode.start_recording(self, current.fetch)
        if type(core) is RecordedCore and core.core is None and not self.palette and _discards_result(_getframe(1)):
            return None
        pixels = stock(self)
        if core is None and pixels is not None:
            decode.offer_to_cache(self)
        return pixels

    return load


def recorded_core(image: Any) -> RecordedCore | None:
    """The core of an image that is recording, or that can start to. Errors are left for the stock call to raise."""
    if current.fetch is None or not isinstance(image, Image.Image):
        return None
    core: Any = image._im
    if core is None:
        core = decode.start_recording(image, current.fetch)
    return core if type(core) is RecordedCore and core.core is None else None


def record_call(
    image: Any, operator: str, extend: Callable[[Recipe], Recipe | None], stock: Function, *arguments: Any
) -> Core:
    """Records `stock(image, *arguments)`. Gives the result's core, or None."""
    if current.fetch is not None and isinstance(image, Image.Image) and image._im is None:
        # A stock call that refuses its arguments does so before it loads the image.
        try:
            if extend(Recipe.outline(image.size, CHANNELS[image.mode])) is None:
                return None
        except BAD_ARGUMENTS:
            return None
    core = recorded_core(image)
    return core and core.record(operator, extend, _on_image, stock, *arguments)


def _on_image(core: Core, function: Function, *arguments: Any) -> Core:
    return function(image_of(core), *arguments).im


def fill_color(mode: str, color: Any) -> tuple[int, ...]:
    """The pixel that Pillow makes of a colour, as three values."""
    whole = type(color) in (int, str) or (type(color) is tuple and all(type(value) is int for value in color))
    if not whole:
        raise TypeError
    return _fill_color(mode, color)


@functools.lru_cache(maxsize=64)
def _fill_color(mode: str, color: Any) -> tuple[int, ...]:
    return tuple((Image.new(mode, (1, 1), color).tobytes() * 3)[:3])


def _hook_filter(stock: Function) -> Function:
    def hook(self: Any, filter: Any) -> Any:
        # A filter is handed the core, and only Pillow's own are known not to pass it to C.
        if current.fetch is not None or type(self._im) is RecordedCore:
            method = getattr(filter, "filter", None)
            if getattr(method, "__module__", None) != "PIL.ImageFilter" and recorded_core(self):
                self._im = self._im.compute("a custom ImageFilter needs the pixels")
        return stock(self, filter)

    return hook


def _hook_transform(stock: Function) -> Function:
    def record(
        self: Any, size: Any, method: Any, data: Any = None, resample: Any = 0, fill: Any = 1, fillcolor: Any = None
    ) -> Core:
        if method != Image.Transform.AFFINE or type(size) not in (tuple, list):
            return None
        size, data = snapshot(size), snapshot(data)

        def extend(recipe: Recipe) -> Recipe | None:
            color = fill_color(self.mode, 0 if fillcolor is None else fillcolor)
            return recipe.affine(size, data, filter_name(resample), color)

        return record_call(self, "affine", extend, stock, size, method, data, resample, fill, fillcolor)

    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # Stock copies `info` before it loads the image, and loading a WebP file adds to it.
        if current.fetch is not None and (self._im is not None or self.format != "WEBP"):
            with suppress(*BAD_ARGUMENTS):
                if core := record(self, *arguments, **keywords):
                    return self._new(core)
        return stock(self, *arguments, **keywords)

    return hook
