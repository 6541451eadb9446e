"""A shuffle that sees a window at a time still mixes a sorted source, within its memory."""

import gzip
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stoker import data
from streams import check_resumes, digest, read, samples
from support import PYTHON, run, script


def numbers(folder, rows, files=1, group=None):
    """The numbers below `rows`, in order."""
    folder.mkdir(exist_ok=True)
    for index, part in enumerate(np.array_split(np.arange(rows), files)):
        pq.write_table(pa.table({"n": part}), folder / f"{index:02}.parquet", row_group_size=group)
    return data.parquet(folder)


def flat(batches):
    return [number for batch in batches for number in batch["n"]]


@pytest.mark.parametrize(("files", "group"), [(1, None), (1, 100), (2, None), (3, 700)])
@pytest.mark.parametrize("ranks", [1, 3])
def test_every_batch_of_a_sorted_parquet_file_is_mixed(files, group, ranks, tmp_path):
    pipeline = numbers(tmp_path, 6001, files, group).shuffle(600).batch(100)
    hands = [read(pipeline, rank=rank, world_size=ranks) for rank in range(ranks)]
    assert sorted(flat(itertools.chain(*hands))) == list(range(6001))
    full = [batch["n"] for hand in hands for batch in hand if len(batch["n"]) == 100]
    assert all(min(batch) < 3000 <= max(batch) for batch in full)
    assert set(flat(read(pipeline, rank=0, world_size=ranks, seed=1)[:6])) != set(flat(hands[0][:6]))


def test_many_sorted_files_are_not_read_in_step(tmp_path):
    pipeline = numbers(tmp_path, 16 * 400, 16).shuffle(80).batch(80)
    batches = read(pipeline)
    assert sorted(flat(batches)) == list(range(6400))
    assert np.ptp(np.array(batches[0]["n"]) % 400) > 200


@pytest.mark.parametrize("files", [1, 3, 17])
@pytest.mark.parametrize("remainder", ["spread", "pad", "drop", "uneven"])
def test_scattered_rows_come_once_and_resume(files, remainder, tmp_path):
    pipeline = numbers(tmp_path, 103, files, group=4).shuffle(10).batch(9)
    hands = [read(pipeline, rank=rank, world_size=2, remainder=remainder) for rank in range(2)]
    seen = flat(itertools.chain(*hands))
    assert (len(seen), len(set(seen))) == {"pad": (108, 103), "drop": (90, 90)}.get(remainder, (103, 103))
    check_resumes(pipeline, rank=1, world_size=2, remainder=remainder)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_sorted_text_file_is_mixed_and_resumes(name, tmp_path):
    text = ("n,text\n" + "".join(f'{n},"a\nb"\n' + "\n" * (n % 2) for n in range(130_000))).encode()
    (tmp_path / name).write_bytes(gzip.compress(text, 1) if name.endswith("gz") else text)
    pipeline = data.csv(tmp_path / name, types={"n": int}).shuffle().batch(10_000)
    with pipeline.load() as loader:
        batches = [(batch["n"].tolist(), loader.state_dict()) for batch in loader]
        assert sorted(number for batch, _ in batches for number in batch) == list(range(130_000))
        assert all(min(batch) < 20_000 and max(batch) > 110_000 for batch, _ in batches)
        loader.load_state_dict(batches[10][1])
        assert [batch["n"].tolist() for batch in loader] == [batch for batch, _ in batches[11:]]


def test_a_rows_draws_do_not_depend_on_the_order(tmp_path):
    drawn = numbers(tmp_path, 50, 2, group=7).map(lambda row: [row["n"], random.random()])
    assert sorted(read(drawn.shuffle(5))) == read(drawn)


def large(number):
    """A window holds 256 of them, which share one array."""
    return number, MEBIBYTE


MEBIBYTE = np.zeros(1 << 20, np.uint8)


def test_an_indexed_source_is_mixed_through_a_filter_or_a_mix():
    filtered = data.sequence(range(600)).map(large, where="local").filter(bool, where="local")
    first = samples(filtered.shuffle().take(50).map(lambda it: it[0], where="local"))
    assert min(first) < 200 and max(first) > 400
    mixed = data.mix([data.sequence(range(200_000)), data.sequence([0])]).shuffle().take(50)
    assert max(read(mixed)) > 150_000


WIDE = """
import re, sys
from stoker import data
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
loader = eval(sys.argv[1])
before = peak()
for _ in loader:
    pass
print(peak() - before)
"""


@pytest.mark.parametrize(
    "loader",
    [
        "data.parquet('a.parquet').shuffle().take(1).load()",
        "data.parquet('a.parquet').take(1800).map(dict, pure=True, where='local').batch(9).load(cache='16M')",
    ],
)
def test_a_wide_table_keeps_within_its_bounds(loader, tmp_path):
    """Its size is 64 MiB."""
    table = pa.table({f"column {index}": np.arange(7000, dtype="f") for index in range(200)})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False)
    assert int(run(PYTHON, script(tmp_path, WIDE), loader, cwd=tmp_path).stdout) < 64


def test_samples_come_out_of_a_full_window_as_they_went_in():
    def sample(n):
        cells = {f"{n % 3} {index}": index for index in range(40)}
        return {"n": n, "cells": cells, "rest": [(None, 0.5, "é", b"b", {n}, np.int16(3)), np.full(1000, n)]}

    pairs = samples(data.zip(data.iterable(map(sample, range(1500))), data.sequence(range(1500))).shuffle())
    assert sorted(n for _, n in pairs) == list(range(1500))
    assert all(repr(row["rest"][0]) == repr(sample(n)["rest"][0]) for row, n in pairs)
    assert all(row["cells"] == sample(n)["cells"] and (row["rest"][1] == n).all() for row, n in pairs)


# Files as they were when the states were saved, since a state depends on their sizes. Never write these anew.
STORED = Path(__file__).with_name("shuffles-1")


def stored(name):
    return data.parquet(STORED / f"{name}.parquet")


# With the options of `load`, and the batches before the state was saved.
RELEASED = {
    "parquet": (stored("[ab]").shuffle(20).batch(5), {}, 6),
    "parquet on ranks": (stored("a").shuffle(20).batch(5), {"rank": 1, "world_size": 2}, 3),
    "parquet in one window": (stored("[ab]").shuffle().batch(5), {}, 3),
    # 3,000 rows of 96 KiB of text and 50 dates.
    "window of bytes": (stored("wide").shuffle().batch(100).map(lambda it: it["n"], where="local"), {}, 26),
    "filter": (data.sequence(range(50)).flat_map(lambda n: [n, -n]).filter(bool).shuffle().batch(5), {}, 3),
    "mix": (data.mix([data.sequence(range(30)), data.sequence(range(30, 50))]).shuffle().batch(5), {}, 3),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_state_of_the_first_edition_finishes_its_epoch_as_it_began(name):
    # Each state has digests of the rest of its epoch and of the next, from the release that wrote it.
    lines = map(json.loads, (STORED / "states.jsonl").read_text().splitlines())
    state, rest, following = {line[0]: line[1:] for line in lines}[name]
    pipeline, options, _ = RELEASED[name]
    with pipeline.load(**options) as loader:
        loader.load_state_dict(state)
        first = next(iter(loader))
        again = loader.state_dict()
    with pipeline.load(**options) as loader:
        loader.load_state_dict(again)
        assert digest([first, *loader]) == rest
        after = list(loader)
    with pipeline.load(seed=state["seed"], **options) as loader:
        loader.set_epoch(1)
        assert digest(list(loader)) == digest(after)
    # Only a source that is larger than a window gets another order.
    assert (digest(after) == following) == (name in ("parquet in one window", "filter", "mix"))
