"""Hooks `torchvision.io`'s decoding of JPEGs, which then gives a recorded tensor."""

import functools
import os
import sys
import warnings
from typing import Any

import torch
from torch import Tensor

from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, contain, current
from ...lazy.lookup_table import SIDE, LookupTable, bytes_of
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage
from ...patching import Function, replace
from .. import samples
from ..declaration import Binding, Operator, declare
from ..jpeg_files import MOST_FILE_BYTES, SMALLEST_FILE, is_named_file

_MODULE = "torchvision.io.image"
# Of `ImageReadMode`. Gray from a colour file is its own luma, and not Pillow's mix.
_UNCHANGED, _RGB = 0, 3
_MODES = {"UNCHANGED": _UNCHANGED, "RGB": _RGB}


def _install(module: Any, _: str) -> None:
    # Newer versions warn at each call.
    warn = getattr(module, "_warn_deprecated", lambda: None)
    read_image = module.read_image.__code__

    def hook_image(stock: Function) -> Function:
        def decode_image(input: Any, mode: Any = module.ImageReadMode.UNCHANGED, *more: Any, **keywords: Any) -> Any:
            fetch, options = current.fetch, (*more, *keywords.values())
            is_plain = not options or (options == (False,) and {*keywords} <= {"apply_exif_orientation"})
            if fetch is not None and is_plain and (number := number_of(mode)) is not None:
                # The script may have changed a tensor that it read itself, as by decrypting it.
                caller = sys._getframe(1)
                path = caller.f_locals.get("path") if caller.f_code is read_image else None
                if not isinstance(input, Tensor):
                    path, input = input, module.read_file(str(input))
                if (tensor := _recorded(input, number, fetch, path)) is not None:
                    warn()
                    return tensor
            return stock(input, mode, *more, **keywords)

        return decode_image

    def hook_jpeg(stock: Function) -> Function:
        def decode_jpeg(input: Any, mode: Any = module.ImageReadMode.UNCHANGED, *more: Any, **keywords: Any) -> Any:
            fetch, number = current.fetch, None if more or keywords else number_of(mode)
            if fetch is None or number is None or (tensor := _recorded(input, number, fetch)) is None:
                return stock(input, mode, *more, **keywords)
            warn()
            return tensor

        return decode_jpeg

    def number_of(mode: Any) -> int | None:
        name = mode.upper() if type(mode) is str else mode.name if type(mode) is module.ImageReadMode else ""
        return _MODES.get(name)

    replace(module, "decode_image", hook_image)
    replace(module, "decode_jpeg", hook_jpeg)


def _decode(file: bytes, mode: int) -> Tensor:
    return torch.ops.image.decode_image(torch.frombuffer(bytearray(file), dtype=torch.uint8), mode, False)  # type: ignore[no-any-return]


@functools.cache
def _identity_table(channels: int) -> LookupTable | None:
    """With the strides that the stock decoder gives."""
    with torch._C._InferenceMode(False):
        values = torch.arange(SIDE * SIDE, dtype=torch.uint8).view(SIDE, SIDE).repeat(channels, 1, 1)
        decoded = _decode(bytes_of(torch.ops.image.encode_jpeg(values, 75)), _UNCHANGED)
        return LookupTable.of(decoded.copy_(values), channels)


def _recorded(data: Any, mode: int, fetch: Fetch, path: Any = None) -> Tensor | None:
    """`path` is where the data was read from, if that is certain."""
    if type(data) is not Tensor or data.dtype != torch.uint8 or data.ndim != 1 or not data.is_cpu:
        return None
    if not SMALLEST_FILE <= len(data) <= MOST_FILE_BYTES or not data.is_contiguous() or modes_are_active():
        return None
    try:
        if (array := data.numpy())[0] != 0xFF:
            return None
        is_on_disk = path is not None and os.path.exists(str(path)) and is_named_file(os.stat(str(path)))
        opened = fetch.engine().open_jpeg(file := array.tobytes(), is_on_disk)
        recipe = opened and (opened[0].then("convert", 3) if mode == _RGB else opened[0])
        if recipe is None or min(recipe.size) < 2 or not fetch.variant("torchvision's JPEG"):
            return None
        if (table := _identity_table(recipe.channels)) is None:
            return None
        origin = fetch.admit(recipe.held_bytes, "torchvision's JPEG")
        tensor = LazyStorage(recipe, table, (), (None, _decode, (file, mode)), origin, fetch).tensor(Tensor)
        if (reason := why_tensors_are_plain(fetch)) is not None:
            fetch.leave(origin, f"tensor steps, because {reason}")
            fetch.compute_tensors()
        return tensor
    except BaseException as error:
        contain(error)
        return None


def _probe(image: Any) -> list[Any]:
    module = sys.modules[_MODULE]
    files = [torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8) for file in samples.jpegs(image)]
    modes = (module.ImageReadMode.UNCHANGED, module.ImageReadMode.RGB)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return [module.decode_image(file, mode) for file in files for mode in modes]


declare(
    Operator(
        "torchvision's JPEG",
        takes="file",
        covers="`decode_image`, `read_image` and `decode_jpeg` of baseline JPEGs, unchanged or as RGB",
        refuses="Files under 8 KB, `apply_exif_orientation`",
        native=["convert"],
        bindings=[Binding(_MODULE, _install)],
        probe=_probe,
        size=(131, 117),
    )
)
