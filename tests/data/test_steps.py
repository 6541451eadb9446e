"""What each step makes of a stream."""

import collections
import dataclasses
import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from stoker import data
from stoker.data import image
from streams import apply, failure, plain, read, samples
from torchvision.transforms import v2

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Record:
    number: int


@pytest.fixture(params=["sequence", "iterable", "files"])
def numbers(request, shards):
    sources = {"sequence": data.sequence(range(103)), "iterable": data.iterable(range(103))}
    return sources.get(request.param) or data.jsonl(shards)


def test_map_filter_flat_map_and_take(numbers):
    pipeline = numbers.map(lambda x: x * 2).filter(lambda x: x % 3).flat_map(lambda x: [x] * (x % 4)).take(50)
    assert read(pipeline) == [x for x in range(0, 206, 2) if x % 3 for _ in range(x % 4)][:50]


def test_shuffle_gives_each_sample_once_and_a_new_order_each_epoch(numbers):
    with numbers.shuffle().load() as loader:
        first, second = list(loader), list(loader)
        assert sorted(first) == sorted(second) == list(range(103))
        assert first != second and first != sorted(first) and loader.epoch == 2
        loader.set_epoch(0)
        assert list(loader) == first
    assert read(numbers.shuffle(), seed=1) != first


def test_a_shuffle_buffer_bounds_how_far_a_sample_moves():
    order = read(data.iterable(range(100)).shuffle(10))
    assert order != sorted(order) and all(abs(at - number) < 10 for at, number in enumerate(order))


def test_repeat(numbers):
    assert read(numbers.take(3).repeat(2)) == [0, 1, 2] * 2
    rounds = read(numbers.shuffle().repeat().take(206))
    assert sorted(rounds[:103]) == sorted(rounds[103:]) and rounds[:103] != rounds[103:]


def test_repeating_nothing_for_ever_does_not_hang():
    assert "no samples to repeat" in str(failure(data.sequence([1]).filter(lambda x: False).repeat()))


def test_a_zip_that_is_not_strict_ends_with_the_shortest(numbers):
    assert samples(data.zip(numbers, data.sequence(list("abc")), strict=False)) == [(0, "a"), (1, "b"), (2, "c")]


def test_mix_follows_its_weights_and_uses_everything():
    mixed = read(data.mix([data.sequence(["a"] * 3000), data.sequence(["b"] * 3000)], [3, 1]))
    assert mixed.count("a") == mixed.count("b") == 3000
    assert 1400 < mixed[:2000].count("a") < 1600


def test_batch_stacks_numbers_and_arrays_and_lists_the_rest():
    rows = [{"n": n, "x": n / 2, "a": np.full(2000, n, np.int16), "s": str(n), "t": (n, b"b")} for n in range(5)]
    first, last = samples(data.sequence(rows).batch(3))
    assert (first["n"].dtype, first["x"].dtype, first["a"].dtype) == (np.int64, np.float64, np.int16)
    assert plain(last) == {
        "n": [3, 4],
        "x": [1.5, 2],
        "a": [[3] * 2000, [4] * 2000],
        "s": ["3", "4"],
        "t": [[3, 4], [b"b"] * 2],
    }


def test_batch_with_a_collate_function():
    assert read(data.sequence(range(5)).batch(2, collate=sum)) == [1, 5, 4]
    assert samples(data.sequence(range(3)).batch(2, collate=list)) == [[0, 1], [2]]


def test_samples_that_do_not_stack_are_named_and_never_skipped():
    error = failure(data.sequence([np.zeros(2), np.zeros(3)]).batch(2), on_error="skip")
    assert error.record == 1 and "padded_batch" in str(error)


def test_padded_batch():
    rows = [{"ids": [1, 2, 3], "grid": np.ones((1, 2))}, {"ids": [4], "grid": np.ones((2, 1))}]
    (batch,) = read(data.sequence(rows).padded_batch(2, pad={"ids": -1}, lengths=True))
    assert batch["ids"] == [[[1, 2, 3], [4, -1, -1]], [3, 1]]
    assert batch["grid"] == [[[[1, 1], [0, 0]], [[1, 0], [1, 0]]], [[1, 2], [2, 1]]]


def test_pad_names_fields_that_exist():
    rows = data.sequence([{"labels": [5, 6], "inputs": {"ids": [1, 2]}}, {"labels": [8], "inputs": {"ids": [3]}}])
    for pipeline in (rows.padded_batch(2, pad={"label": -100}), rows.bucket_batch(2, by="labels", pad={"label": -1})):
        error = failure(pipeline, on_error="skip")
        assert 'pad= names "label"' in str(error) and '"labels"' in str(error)
    assert "pad= names" in str(failure(data.sequence([[1], [1, 2]]).padded_batch(2, pad={"ids": -1})))
    (batch,) = read(rows.padded_batch(2, pad={"inputs": 7, "labels": -100}))
    assert batch == {"labels": [[5, 6], [8, -100]], "inputs": {"ids": [[1, 2], [3, 7]]}}


def test_bucket_batch_pads_less():
    rows = data.sequence([[index + 1] * random.Random(index).randint(1, 100) for index in range(250)])
    bucketed, padded = samples(rows.bucket_batch(8)), samples(rows.padded_batch(8))
    assert sorted(row[0] for batch in bucketed for row in batch) == list(range(1, 251))
    assert sum(batch.size for batch in bucketed) < 0.7 * sum(batch.size for batch in padded)
    widths = [batch.shape[1] for batch in bucketed]
    assert widths != sorted(widths)


def test_pack():
    rows = data.sequence([[1, 2], [], [3, 4, 5, 6, 7], [8]])
    assert read(rows.pack(3)) == [[1, 2, 3], [4, 5, 6]]
    assert read(rows.pack(3, pad=0))[-1] == [7, 8, 0]


@pytest.mark.parametrize(
    "value",
    [None, True, 2**100, 2**200, "é\udc80", b"\0", (1, [2.5]), {1: 2}, {3}, Pair(1, 2), Record(1), np.float16(2)],
    ids=ascii,
)
def test_any_value_survives_a_worker(value):
    result = apply(value, lambda it: it)
    assert result == value and type(result) is type(value)


def test_a_step_sees_the_kind_of_array_that_the_one_before_gave():
    kinds = [torch.ones(2), Image.new("RGB", (2, 2)), np.ones((3, 2)).T, torch.ones(2, dtype=torch.bfloat16)]
    pipeline = (
        data.sequence(kinds).map(lambda it: it).shuffle().filter(lambda it: True).map(lambda it: type(it).__name__)
    )
    assert sorted(read(pipeline)) == ["Image", "Tensor", "Tensor", "ndarray"]


@pytest.mark.parametrize("where", ["process", "local"])
def test_changing_a_sample_in_place_changes_neither_the_source_nor_the_cache(where):
    def add(array):
        array += 1
        return array

    rows = [np.zeros(2)]
    with data.sequence(rows).map(np.negative, pure=True).map(add, where=where).load(cache="memory") as loader:
        assert [plain(list(loader)) for _ in range(3)] == [[[1, 1]]] * 3
    assert not rows[0].any()


def test_a_batch_that_is_kept_is_never_overwritten():
    batches = samples(data.sequence(range(200)).map(lambda n: np.full(50_000, n)).batch(4))
    assert [int(row.mean()) for batch in batches for row in batch] == list(range(200))


def test_a_view_of_a_batch_outlives_sharing_it():
    with data.sequence(range(99)).map(lambda n: np.full(50_000, n)).batch(2).load(framework="torch") as loader:
        batches = iter(loader)
        first = next(batches)
        view = first.numpy()
        first.share_memory_()
        collections.deque(batches, maxlen=0)
    assert view.mean(1).tolist() == [0, 1]


def test_length():
    assert len(data.sequence(range(10)).batch(4).load()) == 3
    assert len(data.sequence(range(10)).batch(4).load(remainder="drop")) == 2
    with pytest.raises(TypeError, match="not one-to-one"):
        len(data.sequence(range(10)).filter(bool).load())


def test_taking_every_batch_advances_the_epoch_without_asking_for_more():
    def epochs(take):
        with data.sequence(range(9)).shuffle().batch(4).load() as loader:
            return [plain(take(loader)) for _ in range(3)]

    assert epochs(lambda loader: list(itertools.islice(loader, len(loader)))) == epochs(list)


def test_a_torchvision_transform_that_would_do_nothing_is_an_error():
    pixels = np.zeros((4, 4, 3), np.uint8)
    assert "ToPILImage" in str(failure(data.sequence([pixels]).map(v2.CenterCrop(2))))
    assert apply(pixels, v2.Compose([v2.ToPILImage(), v2.CenterCrop(2)])).shape == (2, 2, 3)


def test_an_iterator_is_refused_a_second_epoch():
    with data.iterable(iter(range(3))).load() as loader:
        assert list(loader) == [0, 1, 2]
        with pytest.raises(data.DataError, match="only once"):
            list(loader)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda it: it.map(abs, version=1), "pure=True"),
        (lambda it: it.padded_batch(2, pad={1: -100}), "names of fields"),
        (lambda it: it.batch(0), "size should be at least 1"),
        (lambda it: it.map(image.Decode), r"Decode\(\)"),
        (lambda it: it.map(abs, depends_on="crop"), "depends_on names 'crop'"),
        (lambda it: it.load(framework="mxnet"), "framework should be one of"),
        (lambda it: it.load(cache="lots"), "cache is 'lots'"),
        (lambda it: it.load(rank=2, world_size=2), "rank should be at most 1"),
        (lambda it: it.load(without=["speed"]), "without should be one of"),
        (lambda it: it.map(abs, where="ray").load(), "ray=True"),
        (lambda it: data.mix([it, it], [1]), "weight for each"),
        (lambda it: image.Resize(0), "Resize: size"),
        (lambda it: data.sequence("train.csv"), "got a str"),
        (list, r"pipeline.load\(\)"),
    ],
)
def test_mistakes_are_named_at_once(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(data.sequence([1]))


def test_an_operators_pickle_names_only_public_modules():
    """Users keep them in checkpoints, and private modules may move."""
    operator = image.RandomApply([image.Resize(2), image.Grayscale()], p=1)
    pickled = pickle.dumps(operator)
    assert b"stoker.data.image" in pickled and b"stoker.data._" not in pickled
    assert pickle.loads(pickled) == operator
    assert apply(np.zeros((4, 4, 3), np.uint8), pickle.loads(pickled)).shape == (2, 2, 1)
