"""The public JPEG, PNG and WebP files, whole and damaged. A bad one must raise at the line where stock raises."""

import io
import os
import random
from pathlib import Path

from harness import SCALE, SEED, attempt, fetched, main, scenario
from PIL import Image, ImageFile
from torchvision import datasets, transforms

FORMATS = Path(os.environ["TEST_FORMATS"])
TRANSFORM = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])


def files(*folders):
    return sorted(path for folder in folders for path in (FORMATS / folder).rglob("*.*") if path.suffix != ".md")


def read(file):
    image = Image.open(io.BytesIO(file))
    converted = image.convert("RGB")
    return TRANSFORM(converted), converted, image, image.fp, getattr(image, "text", None)


def damaged(folder, count):
    draw = random.Random(SEED)
    originals = [path.read_bytes() for path in files(folder) if path.stat().st_size < 100_000]
    if folder == "jpeg":  # Others go straight to Pillow.
        originals = [file for file in originals if any(bytes([0xFF, it]) in file for it in (0xC0, 0xC1, 0xC2))]
    for _ in range(count * SCALE):
        file = bytearray(draw.choice(originals))
        # Half of the damage falls among the headers.
        at = draw.randrange(len(file) if draw.random() < 0.5 else min(len(file), 700))
        kind = draw.randrange(5)
        if kind == 0:
            del file[at:]
        elif kind == 1:
            file[at] ^= 1 << draw.randrange(8)
        elif kind == 2:
            del file[at : at + draw.randint(1, 200)]
        elif kind == 3:
            file[at:at] = bytes([0xFF, draw.randrange(256)])
        else:
            file[at : at + 8] = draw.randbytes(8)
        yield bytes(file)


def read_each(contents):
    # Damage can claim a size that takes long to fill.
    Image.MAX_IMAGE_PIXELS = 3_000_000
    return fetched(lambda file: attempt(read, file), list(contents), batch_size=8)


@scenario
def whole():
    """Three times, so that the cache fills and then serves."""
    return [read_each(path.read_bytes() for path in files("jpeg", "png", "webp")) for _ in range(3)]


@scenario
def through_image_folder():
    def sample(path):
        return datasets.folder.default_loader(str(path))

    return fetched(lambda path: attempt(sample, path), files("jpeg") * 2, batch_size=8)


@scenario(native=1)
def photos():
    return fetched(lambda path: TRANSFORM(datasets.folder.default_loader(str(path))), files("photos") * 3, batch_size=8)


@scenario
def damaged_jpeg():
    return read_each(damaged("jpeg", 1500))


@scenario
def damaged_png():
    return read_each(damaged("png", 400))


@scenario
def damaged_webp():
    return read_each(damaged("webp", 200))


@scenario
def damaged_but_loading_truncated_images():
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    results = [read_each(damaged(folder, 200)) for folder in ("jpeg", "png")]
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    return results


if __name__ == "__main__":
    main()
