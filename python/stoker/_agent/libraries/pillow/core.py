"""Hooks `PIL.Image`: decides who may see a recorded core, and computes it for everyone else."""

import dis
from contextlib import suppress
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from PIL import Image

from ...lazy.fetch import current, forget_engine
from ...lazy.image import BAD_ARGUMENTS, CORE, Core, RecordedCore, adopt, with_blank
from ...patching import Function, replace
from ..declaration import Binding, add_bindings, hook
from . import files

_SKIPPED_OPCODE = dis.opmap.get("CACHE")
_DISCARDING_OPCODE = dis.opmap["POP_TOP"]

_trusted: dict[int, CodeType] = {}
_discards: dict[tuple[int, int], tuple[bool, CodeType]] = {}


def trust(method: Function) -> None:
    """Lets a method of `Image` see a recorded core, unless the script has replaced it."""
    code = getattr(method, "__code__", None)
    if code is not None and code.co_filename == Image.__file__:
        _trusted[id(code)] = code


def _install(module: Any, _: str) -> None:
    image = module.Image
    trust(image.copy)
    trust(image.filter)
    image.im = property(_hook_im(image.im.fget, id(getattr(image.resize, "__code__", None))), image.im.fset)
    replace(image, "load", lambda stock: hook_load(stock, only_gives_access=stock.__module__ == module.__name__))
    replace(image, "filter", _hook_filter)
    # The cache names Pillow's decoder.
    forget_engine()


def _hook_im(stock: Function, resize_code: int) -> Function:
    def im(self: Any) -> Core:
        core = self._im
        if type(core) is RecordedCore:
            if core.core is None and id(_getframe(1).f_code) in _trusted:
                return core
            computed = core.compute("{} needs the pixels")
            if self._im is not core:
                # Another thread has computed it too, or has recorded a paste on it.
                return self.im
            self._im = computed
            return computed
        if current.fetch is not None and id(_getframe(1).f_code) == resize_code and resize_code in _trusted:
            return _Resizable(stock(self))
        return core if type(core) is CORE else stock(self)

    return im


class _Resizable:
    """A computed core, as `Image.resize` sees it: that step is slow enough to repay starting to record again."""

    def __init__(self, core: Core) -> None:
        self.core = core

    def __getattr__(self, name: str) -> Any:
        return getattr(self.core, name)

    def resize(self, size: Any, resample: Any, box: Any) -> Core:
        fetch = current.fetch
        worthwhile = fetch is not None and self._repays(size, resample, box) and fetch.variant("resize")
        return ((fetch and worthwhile and adopt(self.core, fetch)) or self.core).resize(size, resample, box)

    def _repays(self, size: Any, resample: Any, box: Any) -> bool:
        """Taking the image over copies all of it, however little of it the box reads."""
        width, height = self.core.size
        try:
            work = (box[2] - box[0]) * (box[3] - box[1]) + size[0] * size[1]
            return bool(resample != Image.Resampling.NEAREST and 2 * work >= width * height)
        except BAD_ARGUMENTS:
            return False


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


def hook_load(stock: Function, *, only_gives_access: bool = False) -> Function:
    """`load` returns an object for reading and writing pixels. Nearly every caller drops it, and need not wait.

    `Image`'s own does no more than that for a computed image with no palette. It is called for each `getpixel`.
    """

    def load(self: Any) -> Any:
        core = self._im
        if only_gives_access and type(core) is CORE and not self.palette:
            return core.pixel_access(self.readonly)
        if core is None and current.fetch is not None:
            core = files.start_recording(self, current.fetch)
        is_recorded = type(core) is RecordedCore and core.core is None
        if is_recorded and _discards_result(_getframe(1)) and (not self.palette or _has_its_palette(self)):
            return None
        pixels = stock(self)
        if core is None and pixels is not None:
            files.offer_to_cache(self)
        return pixels

    return load


def _has_its_palette(image: Any) -> bool:
    """Gives a recorded core the palette that has been put on its image, as loading does, unless it can't."""
    core = image._im
    if image.mode != "P" or core.mode != "P":
        return False
    if not image.palette.dirty:
        return True
    if not core.is_open():
        return False
    blank = files.blank_of(image, core.blank.copy())
    recorded = core.record("palette", lambda recipe, _: recipe, with_blank, (blank,), blank)
    image._im = recorded or with_blank(core.core, blank)
    return True


def recorded_core(image: Any, *, any_mode: bool = False) -> RecordedCore | None:
    """The core of an image in L, RGB or RGBA, or in `any_mode`, that is recording or can start to. Errors are left for
    the stock call to raise."""
    if current.fetch is None or not isinstance(image, Image.Image):
        return None
    core: Any = image._im
    if core is None:
        core = files.start_recording(image, current.fetch)
    if type(core) is not RecordedCore or core.core is not None:
        return None
    if core.blank is not None and any_mode and image.palette and image.palette.dirty:
        with suppress(*BAD_ARGUMENTS):
            return recorded_core(image, any_mode=True) if _has_its_palette(image) else None
        return None
    return core if core.blank is None or any_mode else None


def _hook_filter(stock: Function) -> Function:
    def guarded(self: Any, filter: Any) -> Any:
        # A filter is handed the core, and only Pillow's own are known not to pass it to C.
        if current.fetch is not None or type(self._im) is RecordedCore:
            method = getattr(filter, "filter", None)
            if getattr(method, "__module__", None) != "PIL.ImageFilter" and recorded_core(self, any_mode=True):
                self._im = self._im.compute("a custom ImageFilter needs the pixels")
        return stock(self, filter)

    return guarded


add_bindings(Binding("PIL.Image", _install), hook("PIL.ImageFile", "ImageFile.load", hook_load))
