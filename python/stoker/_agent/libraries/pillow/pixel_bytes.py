"""Between Pillow and NumPy. Pillow keeps colour in four bytes, so stock repacks each pixel on the way in and out."""

import sys
import weakref
from typing import Any

from PIL import Image

from ...._native import Recipe, Unusual
from ...lazy.fetch import IN_MEMORY, Fetch, contain, current
from ...lazy.image import CORE, RecordedCore, image_of, recorded_pixels
from ...lazy.replay import correction
from ...patching import Function
from ...report.timing import clock
from ..declaration import Operator, declare, hook
from .core import recorded_core

_NAME = "pixel bytes"
# Pillow is done with a smaller array before it could be recorded, and a larger one would double the peak of memory.
_PIXELS = range(1 << 14, 1 << 22)

# Those that have been computed as bytes. If they are asked again, they become Pillow's.
_computed: "weakref.WeakSet[RecordedCore]" = weakref.WeakSet()


def _hook_tobytes(stock: Function) -> Function:
    """`np.asarray` and `np.array` call it."""

    def tobytes(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch = current.fetch
        if fetch is not None and not arguments and not keywords and "numpy" in sys.modules:
            core = recorded_core(self, any_mode=True)
            try:
                if core is not None and core.is_open() and core not in _computed and fetch.variant(_NAME):
                    _computed.add(core)
                    if (pixels := _pixels(core, fetch)) is not None:
                        return pixels
                elif _is_large_and_plain(self) and fetch.variant(_NAME) and (pixels := _at_once(self)):
                    return pixels
            except Unusual:
                pass
            except BaseException as error:
                contain(error)
        return stock(self, *arguments, **keywords)

    return tobytes


def _pixels(core: RecordedCore, fetch: Fetch) -> bytes | None:
    pending, origin, start = core.pending(), core.origin, clock()
    recipe = pending and pending[0].then("interleave", tuple(range(pending[0].channels)))
    if pending is None or recipe is None:
        return None
    pixels, cached = fetch.engine().pixels(recipe, fetch.spare_time)
    origin.cached, fetch.computed = origin.cached or cached, True
    origin.seconds += clock() - start
    origin.steps.add(_NAME)
    fetch.leave(origin, "{} needs the pixels")
    expected: Any = correction(origin, (pending[1], _stock_bytes, ()), pixels.__eq__, "image")
    return pixels if expected is None else expected


def _stock_bytes(core: Any) -> bytes:
    return image_of(core).tobytes()


def _is_large_and_plain(image: Any) -> bool:
    is_plain = type(image) is Image.Image and type(image._im) is CORE and image.mode in ("L", "RGB", "RGBA")
    return is_plain and image.width * image.height in _PIXELS


def _at_once(image: Any) -> bytes | None:
    """Stock makes pieces of 64 KiB, and then joins them."""
    width, height = image.size
    encoder = Image._getencoder(image.mode, "raw", image.mode)
    encoder.setimage(image.im, (0, 0, width, height))
    _, status, pixels = encoder.encode(width * height * len(image.mode))
    return pixels if status == 1 else None


def _hook_fromarray(stock: Function) -> Function:
    """A gray or RGBA image shares the array's memory, so only RGB is recorded."""

    def fromarray(*arguments: Any, **keywords: Any) -> Any:
        fetch, numpy = current.fetch, sys.modules.get("numpy")
        if fetch is not None and numpy and len(arguments) == 1 and not keywords and type(arguments[0]) is numpy.ndarray:
            array = arguments[0]
            is_image = array.dtype == numpy.uint8 and array.shape[2:] == (3,) and array.size // 3 in _PIXELS
            if is_image and max(array.shape) < 1 << 16 and fetch.timing[IN_MEMORY].is_ours and fetch.variant(_NAME):
                recipe = Recipe.of_memory(array.__array_interface__["data"][0], array.shape, array.strides)
                return image_of(recorded_pixels(recipe, fetch))
        return stock(*arguments, **keywords)

    return fromarray


def _probe(image: Any) -> list[Any]:
    numpy = sys.modules["numpy"]
    recorded = Image.fromarray(numpy.asarray(image.convert("RGB")))
    arrays = [numpy.asarray(recorded.convert("L")), numpy.array(recorded.transpose(Image.Transpose.ROTATE_90))]
    images = [Image.fromarray(arrays[1]), Image.fromarray(arrays[1][::-1, :, ::-1])]
    described = [(it.tobytes(), it.shape, it.strides, it.flags.writeable) for it in arrays]
    return [*images, *described, (image.tobytes(),)]


declare(
    Operator(
        _NAME,
        takes="array",
        covers="`np.asarray`, `np.array` and `tobytes` of an image; `Image.fromarray` of RGB bytes",
        refuses="An array of under 16,384 pixels or over 4 megapixels",
        native=["interleave"],
        bindings=[hook("PIL.Image", "Image.tobytes", _hook_tobytes), hook("PIL.Image", "fromarray", _hook_fromarray)],
        probe=_probe,
        size=(140, 120),
        needs=["numpy"],
    )
)
