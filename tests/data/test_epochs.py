"""Which epoch a loop is, and what its Python steps see of the script."""

import csv
import gzip
import importlib
import itertools
import tempfile
import time

import numpy as np
import pytest
from stoker import data
from streams import plain, read

PIPELINE = data.sequence(range(60)).shuffle().batch(3)


def take(loader, count):
    return plain(list(itertools.islice(loader, count)))


def epochs_of(pipeline, count, **options):
    with pipeline.load(**options) as loader:
        return [plain(list(loader)) for _ in range(count)]


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_a_loop_after_one_that_broke_is_a_new_epoch(steps, shards):
    for pipeline in (PIPELINE, data.jsonl(shards).shuffle().batch(3)):
        with pipeline.load() as loader:
            taken = [(take(loader, steps), loader.epoch) for _ in range(3)]
        assert taken == [(it[:steps], epoch + (steps > 1)) for epoch, it in enumerate(epochs_of(pipeline, 3))]


def test_a_state_from_between_short_epochs_resumes_as_the_unbroken_run():
    with PIPELINE.load() as first, PIPELINE.load() as second:
        take(first, 3)
        first.set_epoch(first.epoch)
        second.load_state_dict(first.state_dict())
        taken = []
        while second.epoch < 3:
            taken.append(take(second, 3))
    assert taken == [batches[:3] for batches in epochs_of(PIPELINE, 3)[1:]]


def test_set_epoch_chooses_the_epoch_and_an_unused_iterator_changes_nothing():
    expected = epochs_of(PIPELINE, 4)
    with PIPELINE.load() as loader:
        for epoch in (0, 1, 1, 3):
            loader.set_epoch(epoch)
            iter(loader)
            assert take(loader, 2) == expected[epoch][:2]


def test_a_loaded_position_outlasts_a_look_and_not_a_break():
    expected = epochs_of(PIPELINE, 2)
    with PIPELINE.load() as loader:
        take(loader, 5)
        state = loader.state_dict()
    with PIPELINE.load() as loader:
        loader.load_state_dict(state)
        iter(loader)
        assert take(loader, 1) == expected[0][5:6]
        assert take(loader, 2) == expected[0][5:7]
        assert take(loader, 99) == expected[1]


def test_ranks_keep_in_step_when_one_looks_at_a_batch():
    first, second = (PIPELINE.load(rank=rank, world_size=2) for rank in range(2))
    for _ in range(2):
        next(iter(first))
        assert sorted(np.concatenate([*first, *second])) == list(range(60))
    for _ in range(2):
        take(first, 3), take(second, 3)
    assert first.epoch == second.epoch == 4
    assert len({str(take(first, 1)) for _ in range(4)}) >= 3


class Settings:
    size = 0

    def __len__(self):
        return 30

    def __getitem__(self, index):
        return self.size


@pytest.mark.parametrize("marks", [{}, {"where": "local"}, {"pure": True}, {"pure": True, "version": 1}], ids=str)
def test_steps_see_the_variables_of_their_epoch(marks, tmp_path, monkeypatch):
    (tmp_path / "epoch_settings.py").write_text("offset = 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    module, items, scale = importlib.import_module("epoch_settings"), Settings(), [1]
    pipeline = data.sequence(items, **marks).map(lambda size: size * scale[0] + module.offset, **marks)
    with pipeline.load(workers=2, cache="memory" if marks == {"pure": True} else None) as loader:
        for items.size, scale[0], module.offset in [(2, 1, 0), (2, 1, 0), (3, 1, 0), (3, 10, 0), (3, 10, 5), (2, 1, 0)]:
            assert set(loader) == {items.size * scale[0] + module.offset}
            next(iter(loader))
        stats = loader.stats()
    assert stats["workers_lost"] == 0 and (stats["cache_hits"] > 0) == ("pure" in marks)


def test_a_sequence_that_has_grown_is_refused():
    items = [1, 2]
    with data.sequence(items).load() as loader:
        items.append(3)
        with pytest.raises(ValueError, match=r"had 2 items at load\(\), and has 3"):
            list(loader)


@pytest.mark.parametrize("marks", [{}, {"pure": True}], ids=str)
def test_a_step_has_its_own_position_in_an_open_file(marks, tmp_path):
    contents = np.repeat(np.arange(200), 1024).tobytes()
    (tmp_path / "records").write_bytes(contents)
    with open(tmp_path / "records", "rb") as named, tempfile.TemporaryFile() as unnamed:
        unnamed.write(contents), unnamed.flush(), named.read(8192)

        def record(index):
            named.seek(index * 8192), unnamed.seek(index * 8192)
            time.sleep(0.001)
            return [int.from_bytes(file.read(8192)[-8:], "little") for file in (named, unnamed)]

        assert read(data.sequence(range(200)).map(record, **marks), workers=4, cache=0) == [[n, n] for n in range(200)]
        assert named.read() == contents[8192:]


def test_workers_write_to_an_open_log_without_overwriting_each_other(tmp_path):
    with open(tmp_path / "log", "w", buffering=1) as log:
        read(data.sequence(range(200)).map(lambda n: (time.sleep(0.001), log.write(f"{n}\n"))), workers=4)
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(200))
    with open(tmp_path / "log", "w+", buffering=1) as log, pytest.raises(data.DataError, match='log; open it with "a"'):
        read(data.sequence(range(200)).map(lambda n: log.write(f"{n}\n"), where="process"), workers=4)


@pytest.mark.parametrize("marks", [{}, {"pure": True}], ids=str)
def test_what_steps_write_to_a_buffered_file_arrives_once(marks, tmp_path):
    with open(tmp_path / "log", "w") as log, open(tmp_path / "bytes", "ab") as binary:
        writer = csv.writer(log)
        pipeline = data.sequence(range(20)).map(lambda n: (writer.writerow([n]), binary.write(b"x")), **marks)
        with pipeline.load(workers=2, cache=0) as loader:
            for _ in range(2):
                log.write("-1\n")
                list(loader)
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted([*range(-1, 20)] * 2)
    assert (tmp_path / "bytes").read_bytes() == b"x" * 40


def test_files_that_workers_can_not_write_are_refused(tmp_path):
    with gzip.open(tmp_path / "log.gz", "wt") as log, open(tmp_path / "log", "w+") as other:
        log.write("start\n")
        for file in (log, other):
            with pytest.raises(data.DataError, match='where="local"'):
                read(data.sequence(range(5)).map(lambda n, file=file: file.write(f"{n}\n")))
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"start\n"
