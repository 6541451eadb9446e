"""The images and files that probes are given, and what is compared of their results."""

import hashlib
import importlib
import io
from typing import Any

import torch
from PIL import Image

from ..lazy.fetch import Fetch
from ..lazy.image import RecordedCore, adopt, core_of, image_of
from ..lazy.lookup_table import bytes_of


def noise(length: int) -> bytes:
    return hashlib.shake_128(b"stoker").digest(length)


def noise_image(mode: str, size: tuple[int, int], fetch: Fetch | None = None) -> Image.Image:
    """With a `fetch`, it is recorded."""
    core = core_of(noise(size[0] * size[1] * (1 if mode == "L" else 4)), mode, size)
    image = image_of(adopt(core, fetch) if fetch else core)
    image.info["kept"] = True
    return image


def encoded(image: Any, format_: str, options: dict[str, Any]) -> io.BytesIO:
    # `Image.save` would import plugins that the script has not.
    source: Any = image_of(image.im)
    source.encoderinfo, source.encoderconfig = options, ()
    file = io.BytesIO()
    Image.SAVE[format_](source, file, "")
    file.seek(0)
    return file


def jpegs(image: Any, quality: int = 95) -> list[io.BytesIO]:
    """One for each kind of chroma."""
    importlib.import_module("PIL.JpegImagePlugin")
    cases: list[dict[str, int]] = [{}] if image.mode == "L" else [{"subsampling": kind} for kind in range(3)]
    return [encoded(image, "JPEG", {"quality": quality, **options}) for options in cases]


def was_computed_by_stock(value: Any) -> bool:
    if isinstance(value, Image.Image):
        core: Any = value._im
        return type(core) is not RecordedCore or core.core is not None
    return isinstance(value, torch.Tensor) and not hasattr(value, "_stoker_storage")


def describe(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), repr(value)[:6], bytes_of(value), type(value)
    pixels = value.tobytes()
    return pixels, value.mode, value.size, value.info, bool(value.readonly), getattr(value, "fp", None), type(value)
