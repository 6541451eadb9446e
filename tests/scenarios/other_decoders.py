"""JPEGs that `torchvision.io` and OpenCV decode, and v2's steps on tensors."""

import io
import random
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from harness import FILES, SCALE, SEED, attempt, encoded, fetched, load, main, scenario
from PIL import Image
from torchvision import io as vision_io
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

folder = tempfile.TemporaryDirectory()
ROTATED = Image.Exif()
ROTATED[0x0112] = 6


def photo(index, **options):
    generator = np.random.default_rng(index)
    pixels = generator.integers(0, 256, (*generator.integers(120, 300, 2), 3), np.uint8)
    image = Image.fromarray(pixels).convert("L" if index % 4 == 3 else "RGB")
    path = Path(folder.name, f"{index}.jpg")
    path.write_bytes(encoded(image, "JPEG", quality=90, subsampling=index % 3, **options))
    return str(path)


PHOTOS = [photo(index) for index in range(8)]
ODD = [photo(8, progressive=True), photo(9, exif=ROTATED), photo(10), photo(12), *map(str, FILES), "missing.jpg"]
Path(ODD[2]).write_bytes(Path(ODD[2]).read_bytes()[:9000])
Path(ODD[3]).write_bytes((whole := Path(ODD[3]).read_bytes())[:4000] + whole[5000:])


def bytes_of(path):
    return np.frombuffer(bytearray(Path(path).read_bytes()), np.uint8)


@scenario(native=1)
def the_recipe_on_tensors():
    ending = v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.4] * 3, [0.2] * 3)
    results = []
    for start in (v2.Identity(), v2.ToImage()):
        steps = v2.Compose([start, v2.RandomResizedCrop(56), *ending])
        options = {"batch_size": 4, "collate_fn": torch.utils.data.default_collate}
        results += fetched(lambda it, steps=steps: steps(vision_io.decode_image(it, "RGB")), PHOTOS * 3, **options)
    return results


@scenario
def every_way_to_ask_torchvision():
    modes = vision_io.ImageReadMode
    ways = [
        vision_io.decode_image,
        lambda path: vision_io.read_image(path, modes.RGB),
        lambda path: vision_io.decode_image(Path(path), mode="gray"),
        lambda path: vision_io.decode_image(path, modes.RGB, True),
        lambda path: vision_io.decode_image(path, "sepia"),
        lambda path: vision_io.decode_image(vision_io.read_file(path), apply_exif_orientation=False).add_(1),
        lambda path: vision_io.decode_jpeg(torch.from_numpy(bytes_of(path)), modes.RGB)[:, 3:9],
        lambda path: vision_io.decode_jpeg([torch.from_numpy(bytes_of(path))]),
    ]
    return fetched(lambda it: attempt(*it), [(way, path) for way in ways for path in PHOTOS + ODD], batch_size=6)


@scenario
def random_geometry_on_tensors():
    def box(draw, image):
        height, width = image.shape[1:]
        top, left = draw.randint(-1, height - 1), draw.choice([0, draw.randint(-1, width - 1)])
        return top, left, draw.randint(1, height - top), draw.choice([width - left, draw.randint(1, width - left)])

    def size(draw, image):
        return [draw.choice([side, draw.randint(1, 300), draw.randint(1, 9)]) for side in image.shape[1:]]

    steps = [
        lambda draw, it: functional.resized_crop(it, *box(draw, it), size(draw, it)),
        lambda draw, it: functional.resize(it, size(draw, it)),
        lambda draw, it: functional.resize(it, draw.randint(2, 99), max_size=draw.choice([None, 100])),
        lambda draw, it: functional.resize(it, [31, 40], draw.choice([0, 2, 3]), antialias=draw.random() < 0.5),
        lambda draw, it: draw.choice([functional.horizontal_flip, functional.vertical_flip])(it),
        lambda draw, it: draw.choice([functional.to_image, torch.Tensor.contiguous, lambda it: 255 - it])(it),
        lambda draw, it: draw.choice([lambda it: functional.center_crop(it, 9), lambda it: it.float()])(it),
    ]

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        path = draw.choice(PHOTOS)
        image = draw.choice([vision_io.decode_image, lambda it: functional.pil_to_tensor(load(it))])(path)
        for step in draw.choices(steps, [4, 2, 1, 1, 2, 1, 1], k=draw.randint(1, 4)):
            image = step(draw, image)
        return image, case % 4 == 0 and image._is_view()

    return fetched(lambda case: attempt(sample, case), range(500 * SCALE), batch_size=7)


@scenario(native=1)
def evaluation_on_tensors():
    ending = v2.CenterCrop(56), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.4] * 3, [0.2] * 3)
    resize, options = v2.Resize((64, 72), 3), {"batch_size": 4, "collate_fn": torch.utils.data.default_collate}
    cases = v2.Compose([resize, *ending]), v2.Compose([v2.ToImage(), resize, *ending]), v1.CenterCrop(99)
    return [fetched(lambda it, s=s: s(vision_io.decode_image(it, "RGB")), PHOTOS, **options) for s in cases]


@scenario
def a_center_crop_is_a_view():
    """It has its base's strides and memory, whichever of the two is changed, and however."""
    steps = [
        lambda it: it.add_(3),
        lambda it: it.contiguous().add_(1),
        lambda it: it.to(it.dtype).mul_(2),
        lambda it: it.clone(),
        lambda it: it.double(),
        lambda it: it.numpy().fill(7),
        lambda it: torch.stack([it, it]),
        lambda it: (it.stride(), it.is_contiguous(), it.storage_offset(), it._is_view()),
        lambda it: functional.erase(it, 0, 0, 1, 1, torch.ones(1, 1, 1), inplace=True),
        lambda it: functional.erase(it, 0, 0, 1, 1, torch.ones(1, 1, 1)),
        lambda it: functional.center_crop(it, [5, 4]),
        lambda it: functional.resize(it, [11, 13], 3),
        lambda it: functional.resized_crop(it, 1, 0, 4, it.shape[2], [7, 9]),
        functional.horizontal_flip,
        functional.to_image,
    ]

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        image = load(draw.choice(PHOTOS)).convert(draw.choice(["L", "RGB"])).crop((0, 0, 31, 24))
        whole = draw.choice([v1.ToTensor(), v1.PILToTensor(), v2.ToImage()])(image)
        size = [draw.choice([side, side, side - 1, draw.randint(1, side + 3)]) for side in whole.shape[1:]]
        crop = draw.choice([v1, v2]).CenterCrop(size)(whole)
        results = [draw.choice(steps)(draw.choice([crop, crop, whole])) for _ in range(draw.randint(0, 3))]
        return results, draw.choice([crop, (whole, crop), None])

    return fetched(lambda case: attempt(sample, case), range(500 * SCALE), batch_size=7)


@scenario
def opencv():
    def read(way, path):
        pixels = way(path)
        return pixels if pixels is None else (pixels, pixels.strides, pixels.flags.writeable)

    ways = [
        cv2.imread,
        *(lambda path, flags=flags: cv2.imread(path, flags) for flags in (1, 0, -1, 129, cv2.IMREAD_COLOR_RGB)),
        lambda path: cv2.imread(path, flags=cv2.IMREAD_COLOR),
        lambda path: cv2.imdecode(bytes_of(path), cv2.IMREAD_COLOR),
        lambda path: cv2.imdecode(bytes_of(path)),
        lambda path: cv2.imdecode(io.BytesIO(), 1),
    ]
    return fetched(lambda it: attempt(read, *it), [(way, path) for way in ways for path in PHOTOS + ODD], batch_size=6)


if __name__ == "__main__":
    main()
