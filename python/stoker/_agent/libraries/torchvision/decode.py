"""Hooks the image decoders of `torchvision.io` and of torchcodec, which then give recorded tensors."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...._native import Unusual
from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, contain, current
from ...lazy.lookup_table import SIDE, LookupTable
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage
from ...patching import Function, replace
from .. import decoding, samples
from ..declaration import Binding, Operator, add_bindings, declare
from ..jpeg_files import MOST_FILE_BYTES, is_named_file

_TORCHVISION, _TORCHCODEC = "torchvision.io.image", "torchcodec.decoders._image_decoders"
# Of `ImageReadMode`, whose other values are numbers of channels.
_UNCHANGED, _GRAY, _RGB = 0, 1, 3
# libpng's, with the weights that both libraries give it.
_PNG_GRAY = (19588, 38468, 7480), 0
# For each of EXIF's orientations: whether rows and columns swap, and the dimensions that are flipped afterwards.
_TURNS = {2: (False, [-1]), 3: (False, [-2, -1]), 4: (False, [-2]), 5: (True, []), 6: (True, [-1])}
_TURNS |= {7: (True, [-2, -1]), 8: (True, [-2])}


class _Library(NamedTuple):
    name: str
    # Its decoder, which takes a format, a file and a mode.
    decode: Callable[[str, Tensor, int], Tensor]


def _as_tensor(file: bytes) -> Tensor:
    return torch.frombuffer(bytearray(file), dtype=torch.uint8)


def _decode(library: _Library, format_: str, file: bytes, mode: int, orientation: int = 1) -> Tensor:
    """Without the turn, which is made afterwards."""
    tensor = library.decode(format_, _as_tensor(file), mode)
    if orientation == 1:
        return tensor
    swaps, flipped = _TURNS[orientation]
    tensor = tensor.flip(flipped) if flipped else tensor
    return tensor.transpose(-1, -2).detach() if swaps else tensor


def _turned(tensor: Tensor, orientation: int) -> Tensor:
    swaps, flipped = _TURNS[orientation]
    tensor = tensor.transpose(-1, -2) if swaps else tensor
    return tensor.flip(flipped) if flipped else tensor


@functools.cache
def _identity_table(library: _Library, channels: int) -> LookupTable | None:
    """With the strides that the stock decoders give."""
    values = bytes(value for value in range(SIDE * SIDE) for _ in range(channels))
    file = samples.png((SIDE, SIDE), {1: 0, 3: 2, 4: 6}[channels], 8, values)
    with torch._C._InferenceMode(False):
        return LookupTable.of(_decode(library, "PNG", file, _UNCHANGED), channels)


def _recorded(library: _Library, data: Any, format_: str | None, mode: int, turns: bool, path: Any) -> Tensor | None:
    """`path` is where the data was read from, if that is certain."""
    fetch = current.fetch
    if fetch is None or type(data) is not Tensor or data.dtype != torch.uint8 or data.ndim != 1 or not data.is_cpu:
        return None
    if len(data) > MOST_FILE_BYTES or not data.is_contiguous() or modes_are_active():
        return None
    try:
        is_on_disk = path is not None and os.path.exists(str(path)) and is_named_file(os.stat(str(path)))
        return _open(library, data.numpy().tobytes(), format_, mode, turns, fetch, is_on_disk)
    except Unusual as unusual:
        decoding.leave(fetch, library.name, unusual)
    except BaseException as error:
        contain(error)
    return None


def _open(
    library: _Library, file: bytes, format_: str | None, mode: int, turns: bool, fetch: Fetch, is_on_disk: bool
) -> Tensor:
    image = decoding.parse(file)
    name, orientation = f"{library.name}'s {image.format}", image.orientation if turns else 1
    if format_ not in (None, image.format):
        raise Unusual(f"{image.format} file as another format")
    if orientation is None:
        raise Unusual("file whose EXIF can be read two ways")
    if image.depth == 16 or image.has_transparency or (image.channels == 2 and mode == _UNCHANGED):
        raise Unusual("PNG with 16 bits, transparent colours, or gray and alpha")
    channels = mode
    if mode == _UNCHANGED and image.palette is not None:
        channels = _RGB if fetch.variant(name) == "colours" else 0
        if not channels and image.depth < 8:
            raise Unusual("PNG with indexes of under 8 bits")
    mix = _PNG_GRAY if image.format == "PNG" else None
    opened, origin = decoding.open_file(image, channels, mix, name, fetch, is_on_disk)
    # Gray that is widened in this way stays one plane for as long as it can.
    recipe = decoding.then(opened.planes, "convert", 3) if (opened.planes.channels, mode) == (1, _RGB) else None
    recipe = recipe or opened.recipe()
    if (table := _identity_table(library, recipe.channels)) is None:
        raise Unusual("file with these channels")
    replay = (None, _decode, (library, image.format, file, mode, orientation if library is _CODEC else 1))
    tensor = LazyStorage(recipe, table, (), replay, origin, fetch).tensor(Tensor)
    if (reason := why_tensors_are_plain(fetch)) is not None:
        fetch.leave(origin, f"tensor steps, because {reason}")
        fetch.compute_tensors()
    return tensor if orientation == 1 else _turned(tensor, orientation)


def _bind_image(input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: Any = False) -> tuple[Any, ...]:
    return input, mode, apply_exif_orientation


def _bind_jpeg(
    input: Any, mode: Any = "UNCHANGED", device: Any = "cpu", apply_exif_orientation: Any = False
) -> tuple[Any, ...]:
    return input, mode if str(device) == "cpu" else None, apply_exif_orientation


def _bind_webp(input: Any, mode: Any = "UNCHANGED") -> tuple[Any, ...]:
    return input, mode, False


def _install_torchvision(module: Any, _: str) -> None:
    # Newer versions warn at each call.
    warn = getattr(module, "_warn_deprecated", lambda: None)
    read_image = module.read_image.__code__
    modes = module.ImageReadMode

    def hook(stock: Function, bind: Function, format_: str | None) -> Function:
        def decode(*arguments: Any, **keywords: Any) -> Any:
            if current.fetch is None:
                return stock(*arguments, **keywords)
            try:
                data, mode, turns = bind(*arguments, **keywords)
            except TypeError:
                data = mode = turns = None
            mode = modes.__members__.get(mode.upper()) if type(mode) is str else mode
            if type(mode) is not modes or type(turns) is not bool:
                return stock(*arguments, **keywords)
            # The script may have changed a tensor that it read itself, as by decrypting it.
            caller = sys._getframe(1)
            path = caller.f_locals.get("path") if caller.f_code is read_image else None
            if format_ is None and not isinstance(data, Tensor):
                path, data = data, module.read_file(str(data))
                arguments, keywords = (data, mode, turns), {}
            if (tensor := _recorded(_VISION, data, format_, mode.value, turns, path)) is None:
                return stock(*arguments, **keywords)
            warn()
            return tensor

        return decode

    replace(module, "decode_image", lambda stock: hook(stock, _bind_image, None))
    replace(module, "decode_jpeg", lambda stock: hook(stock, _bind_jpeg, "JPEG"))
    replace(module, "decode_png", lambda stock: hook(stock, _bind_image, "PNG"))
    replace(module, "decode_webp", lambda stock: hook(stock, _bind_webp, "WebP"))


def _install_torchcodec(module: Any, _: str) -> None:
    """Its own Python checks the arguments, and makes the modes and types that a codec lacks."""

    def hook_source(stock: Function) -> Function:
        def source_to_tensor(source: Any) -> Any:
            data = stock(source)
            if current.fetch is not None and isinstance(source, str | os.PathLike):
                data._stoker_path = source
            return data

        return source_to_tensor

    def hook(stock: Function, format_: str) -> Function:
        def decode(data: Any, mode: int, *dtype: int) -> Any:
            # The others are `torch.uint8` and "auto".
            if dtype != (1,):
                tensor = _recorded(_CODEC, data, format_, mode, True, getattr(data, "_stoker_path", None))
                if tensor is not None:
                    return tensor
            return stock(data, mode, *dtype)

        return decode

    replace(module, "_source_to_tensor", hook_source)
    for format_ in ("JPEG", "PNG", "WebP"):
        name = f"_decode_{format_.lower()}"
        setattr(module, name, hook(getattr(module, name), format_))


def _torchcodec_decode(format_: str, data: Tensor, mode: int) -> Tensor:
    dtype = (0,) if format_ == "PNG" else ()
    return getattr(torch.ops.torchcodec_ns, f"decode_{format_.lower()}")(data, mode, *dtype)  # type: ignore[no-any-return]


_VISION = _Library("torchvision", lambda _, data, mode: torch.ops.image.decode_image(data, mode, False))
_CODEC = _Library("torchcodec", _torchcodec_decode)


def _declare(library: _Library, module: str, format_: str, covers: str, refuses: str) -> None:
    def probe(image: Any) -> list[Any]:
        decoders = sys.modules[module]
        options = {"apply_exif_orientation": True} if library is _VISION else {}
        modes = [decoders.ImageReadMode(it) for it in (_UNCHANGED, _GRAY, _RGB) if (format_, it) != ("WebP", _GRAY)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            files = samples.files(format_, image, only_plain=True)
            tensors = [decoders.decode_image(_as_tensor(it), mode=mode, **options) for it in files for mode in modes]
        # A turn makes a tensor plain.
        return [*tensors[:3], *map(samples.describe, tensors[3:])]

    # What a file with a palette gives when it is unchanged.
    variants = ("colours", "indexes") if format_ == "PNG" else ("same",)
    name, native = f"{library.name}'s {format_}", ["convert", "permute"]
    declare(Operator(name, "file", covers, refuses, native, [], probe, ("RGB", "L"), (131, 117), [module], variants))


add_bindings(Binding(_TORCHVISION, _install_torchvision), Binding(_TORCHCODEC, _install_torchcodec))
for _library, _module in ((_VISION, _TORCHVISION), (_CODEC, _TORCHCODEC)):
    _declare(
        _library,
        _module,
        "JPEG",
        "`decode_image` and `decode_jpeg`: unchanged, gray or RGB, and turned by EXIF",
        "Files under 8 KB, EXIF that is damaged, the steps after a turn",
    )
    _declare(
        _library,
        _module,
        "PNG",
        "`decode_image` and `decode_png`, for gray, palette, RGB and RGBA files",
        "Under 8,192 pixels, 16 bits, transparent colours, EXIF, colour as gray if it has a gamma",
    )
    _declare(_library, _module, "WebP", "`decode_image` and `decode_webp`", "Under 8,192 pixels, EXIF, animations")
