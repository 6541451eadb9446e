"""A state of version 1 finishes its epoch as its own run would have, though a source has other files, rows or sizes."""

import json
import shutil
from pathlib import Path

import pytest
from stoker import data
from streams import digest

HERE = Path(__file__).parent


def text_files(folder, extra):
    for name, first in {"part-0": 0, "part-1": 20, **extra}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        notes = ['"opens' if n % 20 in (5, 7) else "plain" for n in range(first, first + 20)]
        rows = [f"{chr(0x4E00 + first + n)}\t{note}\n" for n, note in enumerate(notes)]
        (folder / name).write_text("".join(["id\tnote\n", *rows[:12], "id\tnote\n" * (not extra), *rows[12:]]), "utf-8")
    return data.csv(folder)


def wide_rows(folder):
    """30,000 rows of 10 KB with a timestamp and a decimal, so that the default window ends by its size."""
    (folder / "label=3").mkdir()
    shutil.copy(HERE / "wide-rows.parquet", folder / "label=3")
    return data.parquet(folder)


PIPELINES = {
    "quotes and headers": (lambda folder: text_files(folder, {}).shuffle(16), {}),
    "counted rows": (lambda folder: text_files(folder, {}), {"rank": 1, "world_size": 2}),
    "leftovers": (lambda folder: text_files(folder, {"_temporary/0/part-2": 40}).shuffle(16), {}),
    "partitions": (lambda folder: wide_rows(folder).shuffle(), {}),
}


def ids_of(name, folder):
    make, options = PIPELINES[name]
    return make(folder).map(lambda row: row["id"], where="local").load(seed=3, **options)


@pytest.mark.parametrize("name", PIPELINES)
def test_the_epoch_goes_on_as_it_began(name, tmp_path_factory):
    # Each state was saved after 9 rows, with a digest of the next 100. Never write these anew.
    state, rest = json.loads((HERE / "format-states-1.json").read_text())[name]
    with ids_of(name, tmp_path_factory.mktemp("files")) as loader:
        loader.load_state_dict(state)
        assert digest([row for _, row in zip(range(100), loader, strict=False)]) == rest
        if name == "leftovers":
            assert len(set(loader)) == 40
