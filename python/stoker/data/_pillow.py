"""Decodes the images that the native decoders refuse."""

import io
from typing import Any

import numpy


def decode(file: bytes, mode: str | None, upright: bool, max_pixels: int) -> Any:
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise ValueError("it is damaged, or a kind of image that needs Pillow\nhint: pip install pillow") from None
    try:
        # EPS is left out, since Pillow would run Ghostscript on it.
        Image.init()
        image: Any = Image.open(io.BytesIO(file), formats=[name for name in Image.ID if name != "EPS"])
    except UnidentifiedImageError:
        raise ValueError(f"it is not an image: it starts with {file[:16]!r}" if file else "the file is empty") from None
    if image.width * image.height > max_pixels:
        raise ValueError(
            f"the image has {image.width}x{image.height} pixels, over the limit of {max_pixels} (max_pixels=)"
        )
    if upright:
        image = ImageOps.exif_transpose(image)
    if mode is None:
        return numpy.asarray(image.convert("L").point(bool) if image.mode == "1" else image)
    # Pillow would warn that a palette's transparency is lost.
    image.info.pop("transparency", None)
    return numpy.asarray(image.convert(mode))
