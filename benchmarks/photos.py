"""Cuts the benchmarks' data sets from a folder of real photos."""

import random
from pathlib import Path

from PIL import Image

CLASSES = 8


def cut(photos: Path, folder: Path, count: int, size: tuple[int, int] = (500, 375), quality: int = 97) -> Path:
    """Makes `count` different JPEGs in class folders, unless they are there already.

    The defaults give ImageNet's typical size, in pixels and in bytes. A quarter are upright, half have full-resolution
    chroma, and half have their own Huffman tables.
    """
    finished = folder.with_suffix(".finished")
    if finished.exists():
        return folder
    sources = [Image.open(path).convert("RGB") for path in sorted(photos.glob("*.jpg"))]
    if not sources:
        raise SystemExit(f"error: there are no .jpg photos in {photos}\nhint: run `make bench PHOTOS=FOLDER`")
    generator = random.Random(0)
    for index in range(count):
        source = sources[index % len(sources)]
        width, height = size[::-1] if generator.random() < 0.25 else size
        scale = min(source.width / width, source.height / height) * generator.uniform(0.8, 1)
        left, top = (
            generator.uniform(0, source.width - width * scale),
            generator.uniform(0, source.height - height * scale),
        )
        image = source.resize(
            (width, height), Image.Resampling.LANCZOS, (left, top, left + width * scale, top + height * scale)
        )
        path = folder / str(index % CLASSES) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=quality, subsampling=generator.choice([0, 2]), optimize=generator.random() < 0.5)
    finished.touch()
    return folder


def tiny(photos: Path, folder: Path) -> None:
    """Shrinks 200 of the photos that `cut` made to CIFAR's size, in three formats."""
    folder.mkdir(exist_ok=True)
    for path in sorted(photos.glob("0/*.jpg"))[:200]:
        image = Image.open(path).resize((32, 32))
        for kind in ("jpg", "png", "bmp"):
            image.save(folder / f"{path.stem}.{kind}")
