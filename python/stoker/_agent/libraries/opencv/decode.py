"""Hooks OpenCV's `imread` and `imdecode`. An array can't wait for its values, so only the decode and the cache help."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._native import ImageFile, Recipe, Unusual
from ...lazy.fetch import Fetch, contain, current
from ...lazy.replay import Replay, correction
from ...patching import Function, replace
from ...report.timing import clock
from ...verify.verifier import Origin
from .. import decoding
from ..declaration import Binding, Operator, add_bindings, declare
from ..jpeg_files import read_file

# OpenCV's `IMREAD_` flags.
_UNCHANGED, _GRAY, _BGR, _ANY_DEPTH, _ANY_COLOR, _IGNORE_ORIENTATION, _RGB = -1, 0, 1, 2, 4, 128, 256
# Pillow's `Transpose` for each of EXIF's orientations.
_TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}
# libpng's, with the weights that OpenCV gives it, and `cvtColor`'s.
_GRAY_MIXES = {"PNG": ((19594, 38468, 7474), 0), "WebP": ((19596, 38470, 7470), 32768)}
_SIGNATURES = (b"\xff\xd8", b"\x89P", b"RI")


class _Library:
    """What is known of the installed OpenCV, once it is hooked."""

    imdecode: Function
    known_flags = 0


class Decoded(NamedTuple):
    """An opened file. A JPEG may yet prove damaged as it is computed, and is then the replay's to decode."""

    channels: decoding.Channels
    # `np.uint8`, or `np.uint16` if each channel is a pair of planes.
    dtype: type
    replay: Replay
    origin: Origin

    @property
    def recipe(self) -> Recipe:
        """Planar, in OpenCV's order of channels. With one channel, OpenCV's array has two dimensions."""
        return self.channels.recipe()


def recorded_file(file: bytes, flags: int, fetch: Fetch, is_on_disk: bool) -> Decoded | None:
    """What `imdecode` would give, in bytes and not yet computed; or None for a call that is OpenCV's to make."""
    try:
        image = decoding.parse(file)
        return None if _keeps_16_bits(image, flags) else _open(image, file, flags, fetch, is_on_disk)
    except Unusual:
        return None


def _keeps_16_bits(image: ImageFile, flags: int) -> bool:
    return image.depth == 16 and bool(flags & _ANY_DEPTH)


def _open(image: ImageFile, file: bytes, flags: int, fetch: Fetch, is_on_disk: bool) -> Decoded:
    stored = 3 if image.palette is not None else 4 if image.channels == 2 else image.channels
    if flags == _UNCHANGED:
        channels, orientation, is_rgb = stored, 1, False
        if image.has_transparency:
            raise Unusual("PNG with transparent colours")
    elif flags & ~_Library.known_flags or (flags & _BGR and flags & _RGB):
        raise Unusual("file with these flags")
    else:
        channels = 3 if flags & (_BGR | _RGB) or (flags & _ANY_COLOR and stored > 1) else 1
        orientation, is_rgb = 1 if flags & _IGNORE_ORIENTATION else image.orientation or 0, bool(flags & _RGB)
        if not orientation:
            raise Unusual("file whose EXIF can be read two ways")
    name, mix = f"OpenCV's {image.format}", _GRAY_MIXES.get(image.format)
    (planes, order), origin = decoding.open_file(image, channels, mix, name, fetch, is_on_disk)
    if channels > 1 and not is_rgb:
        order = (*order[2::-1], *order[3:])
    if is_deep := _keeps_16_bits(image, flags):
        order = tuple(plane for high in order for plane in (high + 1, high))
    if orientation != 1:
        planes = decoding.then(planes, "transpose", _TURNS[orientation])
    replay = (None, _Library.imdecode, (np.frombuffer(file, np.uint8), flags))
    return Decoded(decoding.Channels(planes, order), np.uint16 if is_deep else np.uint8, replay, origin)


def _array(file: bytes, flags: int, fetch: Fetch, is_on_disk: bool) -> Any:
    """Raises `Unusual`."""
    (planes, order), dtype, replay, origin = _open(decoding.parse(file), file, flags, fetch, is_on_disk)
    start, (width, height), channels = clock(), planes.size, len(order) // (1 if dtype is np.uint8 else 2)
    pixels: Any = np.empty((height, width, channels) if channels > 1 else (height, width), dtype)
    job = (decoding.then(planes, "interleave", order), (), pixels.__array_interface__["data"][0], pixels.nbytes)
    (cached,) = fetch.engine().write([job], fetch.spare_time)
    if cached is None:
        fetch.leave(origin, "decoding a damaged JPEG")
        return None
    origin.cached, fetch.computed = cached, True
    origin.seconds += clock() - start
    # Nothing shows what becomes of the array, which a `Compose` may record again.
    origin.left = True

    def matches(stock: Any) -> bool:
        return stock is not None and stock.dtype == pixels.dtype and np.array_equal(stock, pixels)

    expected = correction(origin, replay, matches, "image")
    return pixels if expected is None else expected


def _file_at(path: Any) -> bytes | None:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str):
        return None
    # OpenCV encodes every name as UTF-8.
    is_same_name = name.isascii() or (name.isprintable() and sys.getfilesystemencoding() == "utf-8")
    has_other_format = name.lower().endswith((".tif", ".tiff", ".bmp", ".exr", ".pfm", ".ppm", ".pgm"))
    return read_file(name) if is_same_name and not has_other_format else None


def _file_in(array: Any) -> bytes | None:
    if type(array) is not np.ndarray or array.dtype != np.uint8 or not array.flags.c_contiguous:
        return None
    is_line = array.ndim == 1 or (array.ndim == 2 and 1 in array.shape)
    return array.tobytes() if is_line and array.ravel()[:2].tobytes() in _SIGNATURES else None


def _bind_imread(filename: Any, flags: Any = _BGR) -> tuple[Any, Any]:
    return filename, flags


def _bind_imdecode(buf: Any, flags: Any) -> tuple[Any, Any]:
    return buf, flags


def _hook(stock: Function, bind: Function, contents: Callable[[Any], bytes | None]) -> Function:
    # Versions differ in the types that they take, such as `Path`. So OpenCV makes the first call with any others.
    accepted: set[tuple[type, type]] = {(str, int), (np.str_, int), (np.ndarray, int)}

    def hook(*arguments: Any, **keywords: Any) -> Any:
        if (fetch := current.fetch) is None:
            return stock(*arguments, **keywords)
        try:
            source, flags = bind(*arguments, **keywords)
        except TypeError:
            source = flags = None
        kinds = type(source), type(flags)
        if kinds in accepted:
            try:
                file = contents(source)
                if file and (pixels := _array(file, int(flags), fetch, contents is _file_at)) is not None:
                    return pixels
            except Unusual as unusual:
                decoding.leave(fetch, "OpenCV", unusual)
            except BaseException as error:
                contain(error)
        result = stock(*arguments, **keywords)
        if result is not None and isinstance(flags, int | np.integer):
            accepted.add(kinds)
        return result

    return hook


def _install(module: Any, _: str) -> None:
    _Library.imdecode = module.imdecode
    # These variables have OpenCV refuse large images, and every flag is then left to it.
    if not any(name.startswith("OPENCV_IO_MAX_IMAGE") for name in os.environ):
        rgb = _RGB if hasattr(module, "IMREAD_COLOR_RGB") else 0
        _Library.known_flags = _BGR | _ANY_DEPTH | _ANY_COLOR | _IGNORE_ORIENTATION | rgb
        replace(module, "imread", lambda stock: _hook(stock, _bind_imread, _file_at))
        replace(module, "imdecode", lambda stock: _hook(stock, _bind_imdecode, _file_in))


def _declare(format_: str, covers: str, refuses: str, native: list[str]) -> None:
    def probe(image: Any) -> list[Any]:
        # It imports Pillow, which the script may not have.
        from .. import samples

        cv2 = sys.modules["cv2"]
        every_flag = (_UNCHANGED, _GRAY, _BGR, _ANY_DEPTH | _ANY_COLOR, getattr(cv2, "IMREAD_COLOR_RGB", _BGR))
        files = [np.frombuffer(file, np.uint8) for file in samples.files(format_, image)]
        arrays = [cv2.imdecode(file, flags) for file in files for flags in every_flag]
        return [(it.tobytes(), it.shape, it.strides) for it in arrays]

    name, native = f"OpenCV's {format_}", ["interleave", *native]
    declare(Operator(name, "file", covers, refuses, native, [], probe, size=(131, 117), needs=["cv2"]))


add_bindings(Binding("cv2", _install))
_declare(
    "JPEG",
    "`cv2.imread` and `cv2.imdecode`: in colour, gray or unchanged, and turned by EXIF",
    "Files under 8 KB, the `IMREAD_REDUCED` flags, EXIF that is damaged",
    ["permute", "transpose"],
)
_declare(
    "PNG",
    "The same, for gray, palette, RGB and RGBA files of up to 16 bits",
    "Under 8,192 pixels, EXIF, transparent colours when unchanged, colour as gray if it has 16 bits or a gamma",
    ["palette", "mix_gray"],
)
_declare("WebP", "The same, for lossy and lossless files", "Under 8,192 pixels, EXIF, animations", ["mix_gray"])
