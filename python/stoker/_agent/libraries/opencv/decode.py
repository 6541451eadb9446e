"""Hooks OpenCV's `imread` and `imdecode`. An array can't wait for its values, so only the decode and the cache help."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._native import Recipe, Step
from ...lazy.fetch import Fetch, contain, current
from ...lazy.replay import correction
from ...patching import Function, replace
from ..declaration import Binding, Operator, declare
from ..jpeg_files import SMALLEST_FILE, read_file

_COLOR, _COLOR_RGB = 1, 256
_BYTES = Step("cast", "uint8", bytes(range(256)) * 3, True)


def _install(module: Any, _: str) -> None:
    decode = module.imdecode
    replace(module, "imread", lambda stock: _hook(stock, _file_at, decode))
    replace(module, "imdecode", lambda stock: _hook(stock, _file_in, decode))


def _file_at(path: Any) -> bytes | None:
    return read_file(path) if type(path) is str else None


def _file_in(array: Any) -> bytes | None:
    is_plain = type(array) is np.ndarray and array.dtype == np.uint8 and array.ndim == 1
    return array.tobytes() if is_plain and array[:2].tobytes() == b"\xff\xd8" else None


def _hook(stock: Function, contents: Callable[[Any], bytes | None], decode: Function) -> Function:
    def hook(*arguments: Any, **keywords: Any) -> Any:
        fetch, flags = current.fetch, (*arguments[1:], *[_COLOR] * (contents is _file_at))[:1]
        if fetch is not None and not keywords and 0 < len(arguments) <= 2 and flags and type(flags[0]) is int:
            try:
                if flags[0] in (_COLOR, getattr(sys.modules["cv2"], "IMREAD_COLOR_RGB", _COLOR)):
                    pixels = _decoded(contents(arguments[0]), flags[0], fetch, decode, contents is _file_at)
                    if pixels is not None:
                        return pixels
            except BaseException as error:
                contain(error)
        return stock(*arguments, **keywords)

    return hook


def _decoded(file: bytes | None, flags: int, fetch: Fetch, stock: Function, is_on_disk: bool) -> Any:
    opened = fetch.engine().open_jpeg(file, is_on_disk) if file and len(file) >= SMALLEST_FILE else None
    if opened is None or not opened[2] or opened[1].count(b"Exif\0\0") > 1 or not fetch.variant("OpenCV's JPEG"):
        return None
    recipe: Recipe | None = opened[0].then("convert", 3)
    recipe = recipe.then("permute", (2, 1, 0)) if recipe and flags != _COLOR_RGB else recipe
    if recipe is None:
        return None
    pixels = np.empty((*recipe.size[::-1], 3), np.uint8)
    (cached,) = fetch.engine().write([(recipe, (_BYTES,), pixels.ctypes.data, pixels.nbytes)], fetch.spare_time)
    if cached is None:
        return None
    origin = fetch.admit(0, "OpenCV's JPEG")
    origin.cached, fetch.computed = cached, True
    fetch.leave(origin, "all but the decoding, since OpenCV gives an array")
    replay = (None, stock, (np.frombuffer(file or b"", np.uint8), flags))
    expected = correction(origin, replay, lambda stock: np.array_equal(stock, pixels), "image")
    return pixels if expected is None else expected


def _probe(image: Any) -> list[Any]:
    # It imports Pillow, which the script may not have.
    from .. import samples

    cv2 = sys.modules["cv2"]
    files = [np.frombuffer(file.getvalue(), np.uint8) for file in samples.jpegs(image)]
    arrays = [
        cv2.imdecode(file, flags) for file in files for flags in {_COLOR, getattr(cv2, "IMREAD_COLOR_RGB", _COLOR)}
    ]
    return [(it.tobytes(), it.shape, it.strides) for it in arrays]


declare(
    Operator(
        "OpenCV's JPEG",
        takes="file",
        covers="`cv2.imread` and `cv2.imdecode` of baseline JPEGs, in colour. Only the decode, and its cache.",
        refuses="Files under 8 KB, EXIF rotation",
        native=["convert", "permute", "cast"],
        bindings=[Binding("cv2", _install)],
        probe=_probe,
        size=(131, 117),
    )
)
