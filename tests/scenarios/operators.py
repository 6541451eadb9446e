"""Each operator alone and wholly native, and then random lists of them."""

import io
import random

import numpy as np
import torch
from harness import FILES, SCALE, SEED, attempt, encoded, fetched, load, main, scenario
from PIL import Image, ImageDraw, ImageOps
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
def mosaics():
    def sample(case):
        draw, canvas = random.Random(f"{SEED} {case}"), Image.new("RGB", (120, 90), (114, 114, 114))
        for corner in ((0, 0), (60, 0), (-5, 45), (70, 50)):
            canvas.paste(load(draw.choice(FILES)).resize((60, 45)), corner)
        # Each of these reads the image twice, which must not double the work.
        for _ in range(25 * (case == 0)):
            canvas.paste(canvas.crop((draw.randrange(9), 3, 50, 40)), (draw.randrange(99), draw.randrange(70)))
        return functional.to_tensor(ImageOps.pad(canvas, (64, 64), color="teal"))

    return fetched(sample, range(8 * SCALE), batch_size=4, collate_fn=torch.utils.data.default_collate)


@scenario
def random_pastes():
    """With arguments that Pillow refuses, and with other ways to see the pixels that a paste changes."""

    def picture(draw, size, modes):
        mode, path = draw.choice(modes), draw.choice(FILES)
        ways = [
            lambda: Image.open(path).convert(mode).resize(size),
            lambda: Image.new(mode, size, "teal"),
            lambda: Image.fromarray(np.array(load(path).resize(size))).convert(mode),
            lambda: Image.open(path),
        ]
        return draw.choices(ways, [6, 3, 1, 1])[0]()

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        image = picture(draw, (40, 30), ["RGB", "RGB", "L", "L", "RGBA"])
        pixels, pen = draw.random() < 0.15 and image.load(), draw.random() < 0.15 and ImageDraw.Draw(image)
        earlier = image.copy()
        for _ in range(draw.randint(1, 2)):
            size, corner = (draw.randint(1, 50), draw.randint(1, 40)), (draw.randint(-30, 45), draw.randint(-30, 35))
            source = picture(draw, size, ["RGB", "L", "RGBA", "P"])
            source = draw.choices([source, image, "red", 7, (1, 2, 3), 0.5, None], [20, 1, 1, 2, 1, 1, 1])[0]
            whole = (*corner, corner[0] + size[0], corner[1] + size[1])
            box = draw.choices([corner, whole, None, list(corner), (0, 0, 9, 9), (0.5, 1)], [9, 9, 2, 1, 1, 1])[0]
            image.paste(source, box, draw.choice([None, picture(draw, size, ["L", "L", "RGBA", "1", "RGB"])]))
        if pen:
            pen.point((1, 1), "white")
        return image, image.readonly, earlier, pixels and pixels[5, 5]

    return fetched(lambda case: attempt(sample, case), range(300 * SCALE), batch_size=7)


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
