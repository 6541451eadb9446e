"""The generators that a step holds or makes differ by sample and follow the seed."""

import functools
import random

import numpy as np
import pytest
import torch
from stoker import data
from streams import read

GLOBAL = np.random.default_rng(0)


def from_a_global():
    return GLOBAL.random()


class Base:
    shared = np.random.RandomState(1)


class Slotted:
    __slots__ = ("generator",)


class Holder(Base):
    def __init__(self):
        self.slotted = Slotted()
        self.slotted.generator = random.Random()
        self.nested = {"a": [(torch.Generator(),)]}
        self.bound = functools.partial(np.random.Generator(np.random.Philox()).uniform, 0, 1)
        self.legacy = np.random.RandomState(np.random.PCG64())
        self.rows = [{"ids": [n]} for n in range(2000)] + [{"generator": random.Random(5)}]
        self.plain = [[n] for n in range(2000)]
        self.late = None
        self.me = self

    def __call__(self, _):
        self.late = self.late or np.random.default_rng(3)
        return [
            from_a_global(),
            GLOBAL.spawn(1)[0].random(),
            self.shared.normal(),
            self.slotted.generator.gauss(0, 1),
            torch.rand((), generator=self.nested["a"][0][0], dtype=torch.float64).item(),
            self.bound(),
            self.legacy.rand(),
            self.rows[-1]["generator"].random(),
            self.late.random(),
            np.random.default_rng().random(),
            random.Random().random(),
        ]


def two_epochs(where=None, **options):
    with data.sequence(range(40)).map(Holder(), where=where).load(**options) as loader:
        return [*loader, *loader]


def test_draws_differ_by_sample_epoch_and_seed_and_not_by_placement():
    expected = two_epochs(workers=3)
    numbers = [number for row in expected + two_epochs(seed=1) for number in row]
    assert len(set(numbers)) == len(numbers)
    assert two_epochs(workers=1) == two_epochs(where="local") == expected


def test_a_generator_that_the_loop_shares_is_left_alone():
    generator = np.random.default_rng(0)
    pipeline = data.sequence(range(9)).map(lambda _: generator.random(), where="local")
    assert [generator.random() for _ in pipeline.load()] == np.random.default_rng(0).random(9).tolist()


def test_one_generator_differs_between_steps_and_two_that_were_seeded_alike_stay_alike():
    def draw(generator):
        return lambda row: [*row, generator.random()]

    one = random.Random(0)
    rows = read(data.sequence([[]] * 9).map(draw(one)).map(draw(one)).map(draw(random.Random(0))))
    assert all(first != second and first == third for first, second, third in rows)


def test_a_seed_that_the_step_chooses_is_kept():
    pipeline = data.sequence(range(5)).map(lambda n: np.random.default_rng(n).random() + random.Random(n).random())
    assert read(pipeline) == [np.random.default_rng(n).random() + random.Random(n).random() for n in range(5)]


def test_too_many_generators_are_refused():
    generators = [random.Random(n) for n in range(1025)]
    with pytest.raises(ValueError, match="1024 random generators"):
        read(data.sequence(range(3)).map(lambda n: generators[n].random()))


def test_opencv_is_seeded_whether_a_step_or_the_script_imports_it():
    def noise(_):
        import cv2

        return cv2.randu(np.zeros((1, 1)), 0, 1).item()

    def draws(where=None, **options):
        with data.sequence(range(9)).map(noise, where=where).load(**options) as loader:
            return [*loader, *loader]

    expected = draws(workers=1)
    assert draws("local") == draws(workers=2) == expected
    assert len({*expected, *draws(seed=1)}) == 36


class Cached:
    def __init__(self):
        self.generator = np.random.default_rng(42)

    @functools.cached_property
    def fixed(self):
        return self.generator.random()

    def __call__(self, _):
        return self.fixed, self.generator.random()


class Seldom(Cached):
    def __call__(self, number):
        return (self.fixed, self.generator.random()) if number > 5 else None


class Blank:
    def __init__(self):
        self.generator, self.fixed = random.Random(42), None

    def __call__(self, _):
        self.fixed = self.fixed or self.generator.random()
        return self.fixed, self.generator.random()


def memoized():
    generator = np.random.RandomState(42)
    fixed = functools.cache(lambda: generator.rand())
    return lambda _: (fixed(), generator.rand())


@pytest.mark.parametrize("make", [Cached, Seldom, Blank, memoized])
def test_a_value_that_is_built_on_first_use_is_what_it_would_be_alone(make):
    streams = []
    for where in ("process", "local"):
        with data.sequence(range(20)).map(make(), where=where).load(workers=2) as loader:
            streams.append([row for _ in range(2) for row in loader if row])
    fixed, drawn = zip(*streams[0], strict=True)
    assert set(fixed) == {make()(9)[0]} and len(set(drawn)) == len(drawn) and streams[0] == streams[1]
