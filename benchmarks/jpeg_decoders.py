"""Stoker's JPEG decoder against C libjpeg-turbo, as Pillow and OpenCV ship it: from memory, on one thread, uncached.

Each library gives interleaved pixels. Neither of the others can decode a region, so their crops cost a whole decode.
"""

import argparse
import io
import math
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tables
from PIL import Image, features
from stoker import _native

Box = tuple[int, int, int, int]
Decoder = Callable[[bytes, Box], Any]

# The size, how many files, and how they are saved. Half have full-resolution chroma, unless that is given.
KINDS: dict[str, tuple[tuple[int, int], int, dict[str, Any]]] = {
    "500 by 375, quality 95": ((500, 375), 24, {"quality": 95}),
    "500 by 375, quality 75": ((500, 375), 24, {"quality": 75, "subsampling": 2}),
    "500 by 375, progressive": ((500, 375), 12, {"quality": 90, "progressive": True}),
    "2048 by 1536, quality 90": ((2048, 1536), 3, {"quality": 90, "subsampling": 2}),
    "4032 by 3024, quality 90": ((4032, 3024), 1, {"quality": 90, "subsampling": 2}),
}
_ENGINE = _native.Engine(None, None)


def with_pillow(file: bytes, box: Box) -> Any:
    image = Image.open(io.BytesIO(file))
    image.load()
    return image if box[2:] == image.size and box[:2] == (0, 0) else image.crop(box)


def with_opencv(file: bytes, box: Box) -> Any:
    left, top, right, bottom = box
    return np.asarray(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB))[top:bottom, left:right]


def with_stoker(file: bytes, box: Box) -> Any:
    recipe: Any = _native.ImageFile(file).recipe(_ENGINE, False, False)
    if box != (0, 0, *recipe.size):
        recipe = recipe.then("crop", box)
    pixels = np.empty((*recipe.size[::-1], 3), np.uint8)
    _ENGINE.write([(recipe.then("interleave", (0, 1, 2)), (), pixels.ctypes.data, pixels.nbytes)], False)
    return pixels


def make_file(photos: list[Path], size: tuple[int, int], options: dict[str, Any], draw: random.Random) -> bytes:
    """Photos side by side at their own scale, since an enlarged one has too little detail."""
    canvas, top = Image.new("RGB", size), 0
    while top < size[1]:
        left, heights = 0, list[int]()
        while left < size[0]:
            with Image.open(draw.choice(photos)) as photo:
                canvas.paste(photo.crop((3, 3, *photo.size)), (left, top))
                left, heights = left + photo.width - 3, [*heights, photo.height - 3]
        top += min(heights)
    file = io.BytesIO()
    canvas.save(file, "JPEG", **{"subsampling": draw.choice([0, 2]), "optimize": draw.random() < 0.5, **options})
    return file.getvalue()


def random_box(size: tuple[int, int], draw: random.Random) -> Box:
    """As `RandomResizedCrop` draws it."""
    while True:
        area, ratio = size[0] * size[1] * draw.uniform(0.08, 1), 0.75 ** draw.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if width <= size[0] and height <= size[1]:
            left, top = draw.randint(0, size[0] - width), draw.randint(0, size[1] - height)
            return left, top, left + width, top + height


def milliseconds(decoders: list[Decoder], cases: list[tuple[bytes, Box]], rounds: int) -> list[float]:
    """For each decoder, the mean over the cases of its least CPU time. The decoders take turns."""
    least = np.full((len(cases), len(decoders)), math.inf)
    for round_ in range(rounds):
        for times, case in zip(least, cases, strict=True):
            results = []
            for index, decode in enumerate(decoders):
                start = time.thread_time()
                results.append(decode(*case))
                times[index] = min(times[index], time.thread_time() - start)
            if round_ == 0 and not all(np.array_equal(results[0], other) for other in results):
                raise SystemExit("error: the decoders gave different pixels")
    return list(1e3 * least.mean(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of .jpg photos")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    photos, draw = sorted(options.photos.glob("*.jpg")), random.Random(0)
    if not photos:
        parser.error(f"there are no .jpg photos in {options.photos}")
    cv2.setNumThreads(0)
    title = (
        f"CPU ms an image; Pillow has libjpeg-turbo {features.version('libjpeg_turbo')}, OpenCV is {cv2.__version__}"
    )
    tables.heading(title, "Files", "KB", "Region", "Pillow", "OpenCV", "Stoker", "Times less than the better")
    for name, (size, count, saving) in KINDS.items():
        files = [make_file(photos, size, saving, draw) for _ in range(count)]
        crops = [(file, random_box(size, draw)) for file in files * math.ceil(6 / count)]
        for region, cases in (("whole", [(file, (0, 0, *size)) for file in files]), ("random crop", crops)):
            *others, ours = milliseconds([with_pillow, with_opencv, with_stoker], cases, options.rounds)
            cells = (f"{it:.2f}" for it in (*others, ours))
            tables.row(name, sum(map(len, files)) // count // 1000, region, *cells, f"{min(others) / ours:.1f}")


if __name__ == "__main__":
    main()
