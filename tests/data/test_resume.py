"""A saved state gives the rest of the unbroken run."""

import gzip
import itertools
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stoker import data
from streams import check_resumes, plain, read, tar_of

# One of the pipelines zips a shuffled input with a longer one.
pytestmark = pytest.mark.filterwarnings("ignore:zip")


def jitter(number):
    return number + random.random()


PIPELINES = {
    "indexed": lambda shards: data.sequence(range(30)).shuffle().map(jitter).batch(4),
    "files": lambda shards: data.jsonl(shards).batch(17),
    "shuffled files": lambda shards: data.jsonl(shards).shuffle(20).batch(13),
    "iterable": lambda shards: data.iterable(range(30)).shuffle(8).batch(4),
    "filter": lambda shards: data.jsonl(shards).filter(lambda _: random.random() < 0.3, where="local").batch(5),
    "flat map": lambda shards: data.sequence(range(9)).flat_map(range, where="local").shuffle(7).batch(5),
    "repeat": lambda shards: data.jsonl(shards).take(9).shuffle().repeat().take(40).batch(6),
    "mix": lambda shards: data.mix([data.jsonl(shards).take(20), data.sequence(range(9)).shuffle()]).batch(4),
    "zip": lambda shards: data.zip(data.jsonl(shards), data.sequence(range(30)).shuffle()).batch(4),
    "pack": lambda shards: data.sequence([[n] * n for n in range(12)]).shuffle().pack(5, pad=0).batch(2),
    "bucket": lambda shards: data.sequence([[n] * (n % 7) for n in range(30)]).bucket_batch(3, window=4),
    "unbatched": lambda shards: data.jsonl(shards).take(7),
    "shuffled batches": lambda shards: data.sequence(range(30)).batch(3).shuffle(4),
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(
    "ranks", [{}, {"rank": 1, "world_size": 2}, {"rank": 1, "world_size": 2, "remainder": "uneven"}], ids=str
)
def test_resuming_after_any_batch(name, ranks, shards):
    check_resumes(PIPELINES[name](shards), seed=3, **ranks)


def test_resuming_within_each_format(tmp_path):
    table = "Title\n\nn;text\n" + "".join(f'{n};"é\n{n}"\n' for n in range(20))
    (tmp_path / "a.csv").write_text(table, encoding="utf-16")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(table.encode()))
    (tmp_path / "a.tar").write_bytes(tar_of((f"{n}.{kind}", b"%d" % n) for n in range(20) for kind in ("cls", "txt")))
    pq.write_table(pa.table({"n": range(20)}), tmp_path / "a.parquet", row_group_size=7)
    for source in (
        data.csv(tmp_path / "*.csv*"),
        data.webdataset(tmp_path / "a.tar"),
        data.parquet(tmp_path / "a.parquet"),
    ):
        check_resumes(source.batch(3))


def state_after(pipeline, count, **options):
    with pipeline.load(**options) as loader:
        return plain(list(itertools.islice(loader, count))), loader.state_dict()


def resumed(pipeline, state, **options):
    with pipeline.load(**options) as loader:
        loader.load_state_dict(state)
        return plain(list(loader))


def test_consumed_samples_are_not_read_again(shards):
    fetched = []

    class Items:
        def __len__(self):
            return 50

        def __getitem__(self, index):
            fetched.append(index)
            return index

    pipeline = data.sequence(Items(), where="local").shuffle().batch(5)
    _, state = state_after(pipeline, 6)
    fetched.clear()
    assert sorted(itertools.chain(*resumed(pipeline, state))) == sorted(fetched) and len(fetched) == 20

    _, state = state_after(data.jsonl(shards), 60)
    text = (shards / "3.jsonl").read_text()
    (shards / "3.jsonl").write_text("x" * 57 + text[57:])
    assert resumed(data.jsonl(shards), state) == list(range(60, 103))


def test_an_indexed_plan_resumes_on_other_ranks_from_any_ranks_state():
    pipeline = data.sequence(range(103)).shuffle().map(jitter)
    before = [state_after(pipeline.batch(4), 5, rank=rank, world_size=2) for rank in range(2)]
    after = [resumed(pipeline.batch(6), before[1][1], rank=rank, world_size=3) for rank in range(3)]
    batches = itertools.chain(before[0][0], before[1][0], *after)
    assert sorted(itertools.chain(*batches)) == sorted(read(pipeline))


@pytest.mark.parametrize(
    ("name", "reason"), [("files", "is not indexed"), ("flat map", "not one-to-one"), ("bucket", "sorts")]
)
def test_other_plans_say_why_they_do_not(name, reason, shards):
    _, state = state_after(PIPELINES[name](shards), 1, rank=0, world_size=2)
    with pytest.raises(ValueError, match=f"world_size 2.*{reason}"):
        resumed(PIPELINES[name](shards), state, rank=0, world_size=3)


def test_set_epoch_keeps_a_loaded_position():
    pipeline = data.sequence(range(9)).shuffle()
    first, state = state_after(pipeline, 4, seed=8)
    with pipeline.load() as loader:
        loader.load_state_dict(state)
        loader.set_epoch(0)
        assert first + list(loader) == read(pipeline, seed=8)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "upgrade Stoker"), ({"position": [5]}, "damaged"), ({"seed": "one"}, "not a state")],
)
def test_a_bad_state_is_refused(change, message):
    pipeline = data.sequence(range(9))
    with pytest.raises(ValueError, match=message):
        resumed(pipeline, state_after(pipeline, 2)[1] | change)


def test_a_state_of_other_data_is_refused():
    with pytest.raises(ValueError, match="another pipeline"):
        resumed(data.sequence(range(10)), state_after(data.sequence(range(9)), 2)[1])


# Saved after two batches. Never write these anew: they stand for users' checkpoints.
STORED = dict(map(json.loads, Path(__file__).with_name("states-1.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("name", STORED)
def test_states_of_version_1_keep_opening(name, shards):
    pipeline = PIPELINES[name](shards)
    assert resumed(pipeline, STORED[name]) == read(pipeline, seed=3)[2:]
