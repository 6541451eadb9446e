"""A seed gives one stream, in any setting and in every release."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from stoker import data
from stoker.data import audio, image
from streams import digest, encoded, read, samples
from support import PYTHON, run, script


def draws(sample):
    return [sample, random.random(), np.random.rand(), torch.rand(()).item()]


def add_noise(pixels):
    return pixels + np.random.rand() + random.random() + torch.rand(()).item()


SETTINGS = [
    {"threads": 1, "workers": 1},
    {"threads": 7, "workers": 3},
    {"workers": 0},
    {"cache": 0},
    {"cache": "memory"},
    {"cache": "disk"},
    {"cache": "100K"},
    {"prefetch": 1},
    {"without": ["fuse", "prefetch", "place", "scale"]},
    {"framework": "torch"},
]


def test_threads_placement_and_cache_change_nothing(images):
    pipeline = data.image_folder(images).shuffle()
    for step in (image.Decode(), image.Resize(60), image.RandomResizedCrop(32), image.RandAugment(), image.ToTensor()):
        pipeline = pipeline.map(step, on="image")
    pipeline = pipeline.map(add_noise, on="image").filter(lambda _: random.random() < 0.8).batch(4)

    def epochs(**options):
        with pipeline.load(seed=5, **options) as loader:
            return [digest(list(loader)) for _ in range(3)]

    expected = epochs()
    assert len(set(expected)) == 3
    for options in SETTINGS:
        assert epochs(**options) == expected, options


def test_python_steps_draw_anew_for_each_sample_epoch_step_and_seed():
    pipeline = data.sequence(range(20)).map(draws).map(draws)
    with pipeline.load() as loader:
        rows = [*loader, *loader, *read(pipeline, seed=1)]
    numbers = [number for row in rows for number in (*row[0][1:], *row[1:])]
    assert len(set(numbers)) == len(numbers)


def test_a_samples_draws_do_not_depend_on_its_rank_or_place():
    whole = read(data.sequence(range(20)).map(draws))
    shuffled = data.sequence(range(20)).shuffle().map(draws)
    assert sorted(row for rank in range(2) for row in read(shuffled, rank=rank, world_size=2)) == whole


@pytest.mark.parametrize(
    "pipeline",
    [data.sequence(range(9)).map(draws, where="local"), data.iterable(lambda: map(draws, range(9)))],
    ids=["step", "iterable"],
)
def test_the_training_loops_generators_are_left_alone(pipeline):
    def loop(items):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return [draws(None) for _ in items]

    assert loop(pipeline.load()) == loop(range(9))
    assert read(pipeline) == read(pipeline)


def test_a_step_that_imports_torch_itself_is_seeded(tmp_path):
    path = script(
        tmp_path,
        """
        from stoker import data
        def draw(_):
            import torch
            return torch.rand(()).item()
        pipeline = data.sequence(range(4)).map(draw)
        late = list(pipeline.load(workers=1))
        import torch
        assert late == list(pipeline.load())
        """,
    )
    run(PYTHON, path)


def pictures(*operators):
    pixels = (np.arange(40 * 30 * 3) ** 2 % 251).astype(np.uint8).reshape(30, 40, 3)
    sample = {"image": encoded(Image.fromarray(pixels), "PNG"), "boxes": [[5.0, 5, 30, 20]], "labels": [1]}
    pipeline = data.sequence([sample] * 24).with_targets("image", boxes="boxes", labels="labels")
    for operator in (image.Decode(), *operators):
        pipeline = pipeline.map(operator, on="image")
    return pipeline


# A digest that changes is a broken promise. Only add to these.
GOLDEN = {
    "shuffle": (lambda _: data.sequence(range(1000)).shuffle().repeat(2).batch(7), "d4938b0bd397cab5"),
    "files": (lambda shards: data.jsonl(shards).shuffle(16).batch(5), "ca2a73cea9d5b4cb"),
    "mix": (
        lambda shards: data.mix([data.jsonl(shards), data.iterable(range(50)).shuffle()], [1, 2]),
        "e6fef9af548a0d03",
    ),
    "bucket": (
        lambda _: data.sequence([[n] * (n * 7 % 13) for n in range(99)]).bucket_batch(4, window=5),
        "884ddaf40360a9ab",
    ),
    "python": (lambda _: data.sequence(range(9)).flat_map(lambda n: [n, n]).map(draws), "bb3bc22391ce6587"),
    "crops": (
        lambda _: pictures(
            image.RandomResizedCrop(20),
            image.RandomCrop(16, 2),
            image.RandomHorizontalFlip(),
            image.RandomVerticalFlip(),
        ),
        "efbbff120a67639a",
    ),
    "affine": (
        lambda _: pictures(image.RandomRotation(30), image.RandomAffine(9, (0.1, 0.1), (0.8, 1.2), 5)),
        "2e4084f1f4e6831a",
    ),
    "colour": (
        lambda _: pictures(
            image.RandomApply([image.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
            image.RandomGrayscale(),
            image.GaussianBlur(5),
            image.RandomSolarize(99),
            image.ToTensor(),
            image.Normalize(0.5, 0.2),
            image.RandomErasing(value="random"),
        ),
        "a2df56fb6a0aac00",
    ),
    "policies": (
        lambda _: pictures(image.RandAugment(), image.TrivialAugmentWide(), image.AutoAugment()),
        "875f23a8e4ae2b77",
    ),
    "ssd": (
        lambda _: pictures(
            image.RandomZoomOut(),
            image.RandomIoUCrop(),
            image.SanitizeBoundingBoxes(),
            image.RandomPhotometricDistort(),
        ),
        "aba13c63df6f3269",
    ),
    "masks": (
        lambda _: (
            data.sequence([np.ones((2, 20, 30), np.float32)] * 9)
            .map(audio.TimeMasking(9))
            .map(audio.FrequencyMasking(9, iid_masks=True))
        ),
        "e5e1bb464f7ff4a1",
    ),
}


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_digests(name, shards):
    make, expected = GOLDEN[name]
    with make(shards).load(seed=7) as loader:
        streams = [list(loader), list(loader), samples(make(shards), seed=7, rank=1, world_size=3)]
    assert digest(streams) == expected
