"""A proxy behaves as the array that it stands for, and the operators that only proxies record match their libraries."""

import copy
import os
import random

import cv2
import numpy as np
import pytest
from stoker import _native
from stoker._agent.lazy.array import RecordedArray
from stoker._agent.lazy.array_proxy import ArrayProxy, is_proxy, real, weighted_sum
from stoker._agent.lazy.fetch import Fetch, within
from stoker._agent.libraries.declaration import OPERATORS
from stoker._agent.libraries.opencv import hsv, warp

ENGINE = _native.Engine(None, None)
CASES = 3000 * int(os.environ.get("TEST_SCALE", "1"))


def recording(function, variant="same"):
    fetch = type("Alone", (Fetch,), {"engine": lambda _: ENGINE})(None, lambda _: variant)
    try:
        return within(fetch, function)
    finally:
        fetch.close()


def computed(image):
    assert image.real is None
    return image.array()


def test_hsv_on_every_colour_in_vectors_and_in_the_tails_of_rows():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(-1, 4)[:, :3].copy()

    def agrees(convert, code, pixels, variant="same"):
        ours = recording(lambda: computed(convert(RecordedArray.of(pixels), code)), variant)
        return np.array_equal(ours, cv2.cvtColor(pixels, code))

    sample = colours[::101][: 127 * 1000].reshape(-1, 127, 3)
    (build,) = [it for it in OPERATORS["OpenCV's HSV"].variants if agrees(hsv.from_hsv, 55, sample, it)]
    assert agrees(hsv.to_hsv, cv2.COLOR_RGB2HSV, sample)
    assert agrees(hsv.to_hsv, cv2.COLOR_BGR2HSV, colours.reshape(4096, 4096, 3))
    assert agrees(hsv.from_hsv, cv2.COLOR_HSV2BGR, colours.reshape(4096, 4096, 3), build)
    assert all(agrees(hsv.from_hsv, cv2.COLOR_HSV2BGR, it, build) for it in colours.reshape(-1, 16384, 8, 3))


@pytest.mark.parametrize("weight", [0.0, 0.1, 0.4731, 0.5, 1.0])
def test_the_weighted_sum_of_every_pair(weight):
    first, second = np.indices((256, 256), np.uint8)
    ours = recording(lambda: computed(weighted_sum(*map(RecordedArray.of, (first, second)), weight, 1 - weight)))
    assert np.array_equal(ours, (first * weight + second * (1 - weight)).astype(np.uint8))


def random_step(draw, arrays):
    """A function of a list of arrays, which gives another array or changes one."""
    target, source = draw.randrange(len(arrays)), draw.randrange(len(arrays))
    shape, weight = arrays[target].shape, draw.random()

    def part(length):
        ends = sorted(draw.sample(range(length + 1), 2)) if length > 3 else (None, None)
        return draw.choice([slice(None), slice(None, None, -1), slice(*ends), slice(*ends), slice(None, None, 2)])

    index = tuple(map(part, shape))[: draw.randint(1, 3)]
    box = tuple(slice(min(pair) // 4, min(pair)) for pair in zip(shape[:2], arrays[source].shape[:2], strict=True))
    return draw.choice(
        [
            lambda it: it[target][index],
            lambda it: it[target][..., index[0]],
            lambda it: it[target].__setitem__(box, it[source][box]),
            lambda it: it[target].__setitem__(box, it[source][box]),
            lambda it: it[target].__setitem__(index, 9),
            lambda it: it[target].transpose(*([2, 0, 1] if shape[0] != 3 else [1, 2, 0])),
            lambda it: np.fliplr(it[target]),
            lambda it: np.flipud(it[target]),
            lambda it: it[target].copy(),
            lambda it: it[target].contiguous() if is_proxy(it[target]) else np.ascontiguousarray(it[target]),
            lambda it: (it[target] * weight + it[source] * (1 - weight)).astype(np.uint8),
            lambda it: np.pad(it[target], ((0, 0), (1, 2), (3, 0)), constant_values=7),
            lambda it: unrecorded(it[target], weight),
        ]
    )


def unrecorded(array, choice):
    steps = np.invert, copy.deepcopy, np.asarray, lambda it: it + it, lambda it: np.stack([it])[0]
    return steps[int(choice * len(steps))](array)


def outcome(step, arrays):
    try:
        result = step(arrays)
    except (ValueError, IndexError) as error:
        return str(error)
    if result is not None:
        arrays.append(result)
        return result.shape, result.dtype, isinstance(result, np.ndarray)


def test_random_steps_give_the_same_values_strides_and_views():
    def run(seed):
        draw, pixels = random.Random(seed), np.random.default_rng(seed).integers(0, 256, (20, 17, 3), np.uint8)
        stock = [pixels.copy(), np.full(pixels.shape, 114, np.uint8), pixels.copy()]
        ours = [ArrayProxy.over(pixels, "test"), ArrayProxy.of(RecordedArray.full(pixels.shape, 114))]
        ours.append(ours[0].copy())
        for _ in range(draw.randint(1, 9)):
            step = random_step(draw, stock)
            assert outcome(step, ours) == outcome(step, stock), seed
        still_recorded = sum(is_proxy(it) and not it.is_real() for it in ours)
        for expected, array in zip(stock, real(ours), strict=True):
            assert np.array_equal(array, expected) and (array.strides == expected.strides or 1 in array.shape), seed
        shared = [[np.shares_memory(one, other) for one in it for other in it] for it in (stock, real(ours))]
        assert shared[0] == shared[1], seed
        return still_recorded

    assert sum(recording(lambda seed=seed: run(seed)) for seed in range(1500)) > 3000


def test_ipp_scales_as_we_do_or_the_image_is_refused():
    generator, refused = np.random.default_rng(0), 0
    probe = generator.integers(0, 256, (40, 300, 3), np.uint8)

    def scaled(pixels, matrix, size):
        recipe = _native.Recipe.of_memory(pixels.ctypes.data, pixels.shape, pixels.strides)
        (across, _, left), (_, down, top) = matrix.tolist()
        columns, rows = (1 / across, -left / across), (1 / down, -top / down)
        if not warp.overlaps(pixels.shape, [columns[0], 0, columns[1], 0, *rows], size):
            return True
        recipe = recipe.then("ipp_scale", size, [*columns, *rows], (114, 9, 200))
        planes = np.empty((pixels.shape[2], *size[::-1]), np.uint8)
        (outcome,) = ENGINE.write([(recipe, (), planes.ctypes.data, planes.nbytes)], False)
        stock = cv2.warpAffine(pixels, matrix, size, borderValue=(114, 9, 200))
        return None if outcome is None else np.array_equal(planes, np.atleast_3d(stock).transpose(2, 0, 1))

    # Other builds of OpenCV interpolate in their own way, and leave this operator unused.
    if not scaled(probe, np.float32([[0.7313, 0, -3.37], [0, 1.171, -2.9]]), (200, 40)):
        assert not cv2.ipp.useIPP() or cv2.__version__ < "5"
        return
    for case in range(CASES):
        height, width, *size = generator.integers(2, 1300 if case % 100 == 0 else 150, 4).tolist()
        pixels = generator.integers(0, 256, (height, width, 3 if case % 4 else 1), np.uint8)
        # Round numbers make many ties.
        scales, shifts = (generator.uniform(*it, 2).round(case % 3 * 3 + 1) for it in ((0.1, 3), (-60, 30)))
        is_same = scaled(pixels, np.float32([[scales[0], 0, shifts[0]], [0, scales[1], shifts[1]]]), tuple(size))
        assert is_same is not False, case
        refused += is_same is None
    assert 0 < refused < CASES / 8
