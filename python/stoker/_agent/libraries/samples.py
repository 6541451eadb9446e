"""The images and files that probes are given, and what is compared of their results."""

import hashlib
import importlib
import io
import struct
import zlib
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
    """One for each kind of chroma, and a progressive one."""
    importlib.import_module("PIL.JpegImagePlugin")
    cases: list[dict[str, int]] = [{}] if image.mode == "L" else [{"subsampling": kind} for kind in range(3)]
    cases.append({"progressive": True})
    return [encoded(image, "JPEG", {"quality": quality, **options}) for options in cases]


def png(size: tuple[int, int], kind: int, depth: int, rows: bytes, palette: bytes = b"") -> bytes:
    """Pillow can't write every kind."""

    def chunk(name: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    length = len(rows) // size[1]
    unfiltered = b"".join(b"\0" + rows[start : start + length] for start in range(0, len(rows), length))
    header = chunk(b"IHDR", struct.pack(">IIBB3x", *size, depth, kind)) + (palette and chunk(b"PLTE", palette))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(unfiltered, 0)) + chunk(b"IEND", b"")


def files(format_: str, image: Any, *, only_plain: bool = False) -> list[bytes]:
    """Each kind of file that the decoders of arrays and tensors take. `only_plain` leaves out the rarer PNGs."""
    is_gray, (width, height) = image.mode == "L", image.size
    if format_ == "JPEG":
        exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 7 if is_gray else 6, 0, 0)
        return [file.getvalue() for file in (*jpegs(image), encoded(image, "JPEG", {"quality": 95, "exif": exif}))]
    if format_ == "WebP":
        importlib.import_module("PIL.WebPImagePlugin")
        source = noise_image("RGBA", image.size) if is_gray else image
        return [encoded(source, "WEBP", {"lossless": it, "method": 0, "quality": 9}).getvalue() for it in (False, True)]
    # The type of colour, the bits in a sample, and the samples in a pixel.
    kinds = [(0, 8, 1), (3, 8, 1), (0, 2, 1)] if is_gray else [(2, 8, 3), (6, 8, 4)]
    kinds += [] if only_plain else [(3, 4, 1), (0, 16, 1), (4, 8, 2)] if is_gray else [(2, 16, 3), (6, 16, 4)]
    return [
        png(
            image.size,
            kind,
            depth,
            noise(-(-width * depth * each // 8) * height),
            noise(3 << depth if kind == 3 else 0),
        )
        for kind, depth, each in kinds
    ]


def was_computed_by_stock(value: Any) -> bool:
    if isinstance(value, Image.Image):
        core: Any = value._im
        return type(core) is not RecordedCore or core.core is not None
    return isinstance(value, torch.Tensor) and not hasattr(value, "_stoker_storage")


def describe(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), bytes_of(value), type(value)
    pixels = value.tobytes()
    colors = value.getpalette() if value.mode == "P" else None
    return (
        pixels,
        colors,
        value.mode,
        value.size,
        value.info,
        bool(value.readonly),
        getattr(value, "fp", None),
        type(value),
    )
