"""Calls of OpenCV and NumPy with random arguments, as a script makes them or as steps on a recorded array."""

import random
import sys
from functools import partial

import cv2
import numpy as np
from harness import SCALE, SEED, attempt, main, scenario
from recorded_steps import fetched_with

cv2.setNumThreads(0)
BORDERS = [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101, cv2.BORDER_WRAP]
NOISE = np.random.default_rng(SEED).integers(0, 256, (700, 900, 3), np.uint8)


def picture(draw):
    """Large enough to be taken over, and often a view."""
    is_gray = draw.random() < 0.4
    height = draw.randint(80, 400)
    width = draw.randint(66_000 // height // (1 if is_gray else 3) + 1, 900)
    view = NOISE[:height, :width]
    view = view[..., draw.choice([1, slice(1, 2)])] if is_gray else view[..., :: draw.choice([1, 1, -1])]
    return view if draw.random() < 0.5 else view.copy()


def cases(function, steps, count, **options):
    """A few at a time, since a loader whose calls are timed as slower gives them up."""

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        return attempt(function, draw, picture(draw))

    groups = [range(start, start + 20) for start in range(0, count * SCALE, 20)]
    return [fetched_with(steps * (not it[0]), f"{function.__name__}{it[0]}", sample, it, **options) for it in groups]


def recorded(draw, module, name, stock, image, *arguments):
    """A window on a step's result. Only a library's call holds a recorded array, so this stands in for one."""
    window = slice(draw.choice([0, 0, 9]), None), slice(draw.choice([0, 0, 21]), draw.choice([None, -5]))
    steps = sys.modules.get(f"_stoker._agent.libraries.opencv.{module}")
    if steps is None:
        return stock(~image)[window]
    return getattr(steps, name)(steps.RecordedArray.of(image).pointwise(np.invert), *arguments).crop(*window).array()


def size_near(draw, image):
    return tuple(max(1, int(side * draw.choice([0.5, 1, 2, draw.uniform(0.3, 1.5)]))) for side in image.shape[1::-1])


def border(draw):
    value = draw.choice([0, 114, 2.5, (114, 114, 114, 114), (1.5, 300, -4), [9, 8]])
    return {"borderMode": draw.choice(BORDERS), "borderValue": value}


@scenario
def resizes():
    def resize(draw, image):
        size, interpolation = size_near(draw, image), draw.choice([0, 1, 1, 1, 2, 3])
        stock = partial(cv2.resize, dsize=size, interpolation=interpolation)
        return stock(image), recorded(draw, "resize", "resize", stock, image, size, interpolation)

    return cases(resize, ["OpenCV's resize", "cv2.resize"], 80)


@scenario
def warps():
    def warp(draw, image):
        centre = draw.uniform(0, image.shape[1]), draw.uniform(0, image.shape[0])
        matrix = cv2.getRotationMatrix2D(centre, draw.choice([0, 90, draw.uniform(-180, 180)]), draw.uniform(0.5, 2))
        matrix[:, 2] += draw.choice([0, 0, 0.5, 3000])
        matrix = draw.choice([matrix, matrix.round(1), matrix.astype(np.float32)])
        options = {"flags": draw.choice([0, 1, 1, 2]) | draw.choice([0, cv2.WARP_INVERSE_MAP]), **border(draw)}
        if draw.random() < 0.4:
            last = [*(draw.gauss(0, draw.choice([2e-4, 3e-3])) for _ in range(2)), draw.choice([1, 0.7, -1])]
            matrix = np.vstack([matrix, last])
        options = {"M": matrix, "dsize": size_near(draw, image), **options}
        stock = partial(cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective, **options)
        return recorded(draw, "warp", "warp", stock, image, *options.values())

    return cases(warp, ["OpenCV's warps"], 160)


@scenario
def remaps():
    def remap(draw, image):
        rows, columns = np.indices(size_near(draw, image)[::-1], np.float32)
        columns += np.sin(rows / 9) * draw.choice([3, 80])
        rows = (rows * 1.1 - 20.5).round(draw.choice([1, 5]))
        rows[0, 0] = draw.choice([0, 0, 0, np.nan, 1e9])
        options = {"map1": columns, "map2": rows, "interpolation": draw.choice([0, 1]), **border(draw)}
        return recorded(draw, "warp", "remap", partial(cv2.remap, **options), image, *options.values())

    return cases(remap, ["OpenCV's remap"], 40)


@scenario
def blurs():
    def blur(draw, image):
        field = np.float32(NOISE[: draw.randint(250, 270), : draw.randint(265, 300), 0]) / 99 - 1
        ksize, sigma = draw.choice([((0, 0), 8), ((0, 0), draw.uniform(4, 40)), ((61, 61), 50), ((61, 5), 2)])
        options = {"borderType": draw.choice(BORDERS), "dst": draw.choice([None, field])}
        result = cv2.GaussianBlur(field, ksize, sigma, **options)
        return result, field, result is field

    return cases(blur, ["OpenCV's Gaussian blur"], 40)


@scenario
def contiguous_copies():
    def copy(draw, image):
        view = np.rot90(image, draw.randrange(4))[:: draw.choice([1, -1]), :: draw.choice([1, 1, -1, 2])]
        result = np.ascontiguousarray(view)
        return result, result.strides, result is view, result.flags.owndata, result.flags.writeable

    return cases(copy, ["np.ascontiguousarray"], 40, num_workers=1)


@scenario
def unusual_arguments():
    image = NOISE[:200, :300].copy()

    def without_vectors():
        cv2.setUseOptimized(False)
        try:
            return cv2.GaussianBlur(np.float32(NOISE[:300, :320, 0]), (0, 0), 9)
        finally:
            cv2.setUseOptimized(True)

    def into():
        out = np.zeros((150, 200, 3), np.uint8)
        return cv2.resize(image, (200, 150), out) is out, out

    calls = [
        without_vectors,
        into,
        lambda: cv2.resize(image, None, fx=0.7, fy=0.7),
        lambda: cv2.resize(image, (0, 0)),
        lambda: cv2.resize(image, (200.0, 100)),
        lambda: cv2.resize(image, np.array([200, 100])),
        lambda: cv2.resize(image, [200, 100], interpolation=None),
        lambda: cv2.resize(image, (200, 100), unknown=1),
        lambda: cv2.resize(src=image, dsize=(200, 100)),
        lambda: cv2.resize(image.ravel(), (200, 100)),
        lambda: cv2.resize(image.astype(np.float32), (200, 100)),
        lambda: cv2.resize(np.dstack([image, image]), (200, 100)),
        lambda: cv2.GaussianBlur(np.zeros((300, 300), np.float32), (60, 60), 3),
    ]
    return fetched_with([], "unusual", attempt, calls)


if __name__ == "__main__":
    main()
