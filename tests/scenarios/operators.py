"""Each operator alone and wholly native, and then random lists of them."""

import io
import random

import numpy as np
import torch
from harness import FILES, SCALE, SEED, attempt, encoded, fetched, load, main, scenario
from PIL import Image
from steps import IMAGE_STEPS, TENSOR_STEPS
from torchvision.transforms import functional


def alone(name, step):
    draw = random.Random(f"{SEED} {name}")

    def sample(path):
        image = Image.open(path)
        return step(draw, image.convert("L" if image.mode == "L" else "RGB"))

    scenario(lambda: fetched(sample, FILES * SCALE, batch_size=5), name=name, native=1)


for name, step in (IMAGE_STEPS | TENSOR_STEPS).items():
    alone(name, step)


@scenario
def random_lists():
    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        image = load(draw.choice(FILES))
        for step in draw.choices(list(IMAGE_STEPS.values()), k=draw.randint(0, 6)):
            image = step(draw, image)
        return draw.choice(list(TENSOR_STEPS.values()))(draw, image)

    return fetched(lambda case: attempt(sample, case), range(400 * SCALE), batch_size=7)


@scenario
def stacked():
    """Through `default_collate`, which writes straight into the batch."""
    results = []
    for step in TENSOR_STEPS.values():
        for mode, batch_size in (("RGB", 4), ("L", 3), ("RGB", 1)):

            def sample(path, step=step, mode=mode):
                return step(random.Random(SEED), load(path).convert(mode).resize((45, 33)))

            results.append(
                fetched(sample, FILES[:7], batch_size=batch_size, collate_fn=torch.utils.data.default_collate)
            )
    return results


@scenario
def tiny_images():
    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        image = load(draw.choice(FILES)).resize((draw.randint(1, 4), draw.randint(1, 4)))
        return draw.choice(list(TENSOR_STEPS.values()))(draw, draw.choice(list(IMAGE_STEPS.values()))(draw, image))

    return fetched(lambda case: attempt(sample, case), range(200 * SCALE), batch_size=7)


@scenario(native=1)
def jpeg_regions():
    """Every way that a region can sit against blocks, chroma, restart markers and the edges."""
    draw, files = random.Random(SEED), []
    for _ in range(150 * SCALE):
        shape = draw.randint(1, 70), draw.randint(5, 70), 3
        noise = np.random.randint(0, 2, shape) * 255 if draw.random() < 0.3 else np.random.randint(0, 256, shape)
        options = {"quality": draw.choice([5, 50, 90, 100]), "subsampling": draw.randrange(3)}
        options |= {"optimize": draw.random() < 0.5, "restart_marker_blocks": draw.choice([0, 0, 1, 3])}
        files.append(
            encoded(
                Image.fromarray(noise.astype(np.uint8)).convert(draw.choice(["L", "RGB", "RGB"])), "JPEG", **options
            )
        )

    def sample(file):
        image = Image.open(io.BytesIO(file))
        (left, right), (top, bottom) = (sorted(draw.sample(range(side + 1), 2)) for side in image.size)
        return image.crop((left, top, right, bottom))

    return fetched(sample, files * 4, batch_size=16)


@scenario(native=1)
def strong_reductions():
    file = encoded(Image.fromarray(np.random.randint(0, 256, (700, 1900, 3), np.uint8)), "JPEG")
    cases = [(size, resample) for size in ((3, 2), (97, 31), (400, 699), (1900, 5)) for resample in Image.Resampling]
    return fetched(lambda case: Image.open(io.BytesIO(file)).resize(*case), cases)


@scenario(native=1)
def hue_of_every_colour():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    file = encoded(Image.fromarray(colours), "PNG", compress_level=1)
    shifts = [random.uniform(-0.5, 0.5) for _ in range(SCALE)]
    return fetched(lambda shift: functional.adjust_hue(Image.open(io.BytesIO(file)), shift), shifts)


if __name__ == "__main__":
    main()
