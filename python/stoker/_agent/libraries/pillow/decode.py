"""Pillow's decoders. The hook on `load` in `core` starts them."""

import io
from typing import Any

from PIL import Image

from .. import samples
from ..declaration import Operator, declare, hook
from .core import hook_load
from .files import hook_webp_open


def _loaded(format_: str, files: list[io.BytesIO]) -> list[Any]:
    images = [Image.OPEN[format_][0](file, "") for file in files]
    for image in images:
        image.load()
    return images


def _probe_png(image: Any) -> list[Any]:
    # Gray with alpha is the fourth type of colour.
    files = [io.BytesIO(file) for file in samples.files("PNG", image) if file[25] != 4]
    return _loaded("PNG", [samples.encoded(image, "PNG", {}), *files])


def _probe_webp(image: Any) -> list[Any]:
    cases: list[dict[str, bool]] = [{}, {"lossless": True}] if image.mode == "RGB" else [{}]
    return _loaded("WEBP", [samples.encoded(image, "WEBP", options) for options in cases])


declare(
    Operator(
        "JPEG",
        takes="file",
        covers="Pillow's baseline and progressive JPEGs, gray or YCbCr, with 4:4:4, 4:2:2, 4:4:0 or 4:2:0 chroma",
        refuses="CMYK files, progressive files without their last scans",
        native=[],
        bindings=[],
        needs=["PIL.JpegImagePlugin"],
        probe=lambda image: _loaded("JPEG", samples.jpegs(image, 90)),
    )
)
declare(
    Operator(
        "PNG",
        takes="file",
        covers="Pillow's gray, palette, RGB and RGBA PNGs, of up to 16 bits",
        refuses="One bit of gray, gray with alpha, animations",
        native=["permute"],
        bindings=[],
        needs=["PIL.PngImagePlugin"],
        probe=_probe_png,
        modes=("L", "RGB", "RGBA"),
    )
)
declare(
    Operator(
        "WEBP",
        takes="file",
        covers="Pillow's lossy and lossless WebP files",
        refuses="Animations",
        native=[],
        bindings=[
            hook("PIL.WebPImagePlugin", "WebPImageFile._open", hook_webp_open),
            hook("PIL.WebPImagePlugin", "WebPImageFile.load", hook_load),
        ],
        probe=_probe_webp,
        modes=("RGB", "RGBA"),
    )
)
