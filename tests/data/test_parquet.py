"""Parquet's types, partitions and folders, against pyarrow."""

import datetime
import json
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stoker import data
from streams import check_resumes, failure, plain, read, samples

WHEN = datetime.datetime(2024, 3, 1, 12, 0, 1, 2000)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def test_partitions_are_pyarrows(tmp_path):
    table = {"x": range(4), "n": [7, -1, None, 7], "s": ["a b/c", "é=", "+5", "5"], "big": [2**40, 1, 2, 3]}
    root = tmp_path / "run=1" / "table"
    pq.write_to_dataset(pa.table(table), root, partition_cols=["n", "s", "big"])
    files = sorted(map(str, root.rglob("*.parquet")))
    for paths in (root, files, files[0], root / "n=7"):
        assert read(data.parquet(paths)) == pq.read_table(paths).to_pylist(), paths
    rows = read(data.parquet(root))
    assert read(data.parquet(root / "**/*.parquet")) == rows
    assert read(data.parquet(root, columns=["s"])) == [{"s": row["s"]} for row in rows]
    assert read(data.parquet(root / "n=7", columns=["n", "x"])) == [{"n": 7, "x": 3}, {"n": 7, "x": 0}]
    assert [row["n"] for row in read(data.parquet(f"{root}/n={{7,-1}}"))] == [7, 7, -1]
    assert '"big"' in str(failure(data.parquet(root, columns=["label"])))
    check_resumes(data.parquet(root).shuffle())


def test_partitions_that_differ_only_in_spelling_stay_apart(tmp_path):
    for folder in ("zip=07/x=9", "zip=7/x=9"):
        write(tmp_path / folder / "a.parquet", {"x": [1]})
    assert read(data.parquet(tmp_path)) == [{"x": 1, "zip": "07"}, {"x": 1, "zip": "7"}]


def test_a_writers_leftovers_are_not_data(tmp_path):
    for name in ("part-0.parquet", "_temporary/0/part-0.parquet", "_other/a.parquet"):
        write(tmp_path / "table" / name, {"id": [1, 2]})
    for name in ("table/_committed_42", "table/_started_42", "text/_temporary/0/part-0", "text/_a", "text/_SUCCESS"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}\n")
    table, rows = tmp_path / "table", [{"id": 1}, {"id": 2}]
    assert read(data.parquet(table)) == read(data.parquet(table / "**/*.parquet")) == rows
    assert pq.read_table(table).to_pylist() == rows
    assert [read(data.parquet(table), rank=rank, world_size=2) for rank in range(2)] == [rows[:1], rows[1:]]
    assert read(data.parquet(table / "_temporary")) == read(data.parquet(table / "_other/a.parquet")) == rows
    assert read(data.jsonl(tmp_path / "text")) == [{}]
    (table / "part-0.parquet").unlink()
    with pytest.raises(data.DataError, match="unfinished"):
        data.parquet(table)
    write(table / "_delta_log/0.checkpoint.parquet", {"id": [1]})
    with pytest.raises(data.DataError, match="Delta table"):
        data.parquet(table)


TIMES = {
    "day": pa.array([WHEN.date()]),
    **{f"at_{unit}": pa.array([WHEN], pa.timestamp(unit)) for unit in ("ms", "us")},
    "at_ns": pa.array([-1234567890123456789], pa.timestamp("ns")),
    "zoned": pa.array([WHEN], pa.timestamp("us", "Asia/Tokyo")),
    **{f"span_{unit}": pa.array([-5], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")},
}


def test_dates_and_times_keep_their_units(tmp_path):
    others = {
        "words": pa.array(["a"]).dictionary_encode(),
        "nested": pa.array(
            [{"n": 1, "spans": [3, 4]}], pa.struct({"n": pa.int64(), "spans": pa.list_(pa.duration("s"))})
        ),
        "clock_ms": pa.array([1001], pa.time32("ms")),
        **{f"clock_{unit}": pa.array([1001], pa.time64(unit)) for unit in ("us", "ns")},
    }
    source = data.parquet(write(tmp_path / "a", others | TIMES))
    through_workers = source.map(dict, pure=True, version=1, where="process")
    for (row,) in (samples(source), *(samples(through_workers, cache="disk") for _ in range(3))):
        for name, column in TIMES.items():
            assert repr(row[name]) == repr(column.to_numpy(zero_copy_only=False)[0]), name
        for unit in ("ms", "us", "ns"):
            assert repr(row[f"clock_{unit}"]) == repr(np.timedelta64(1001, unit))
        assert repr(row["nested"]) == repr({"n": 1, "spans": np.array([3, 4], "m8[s]")})


def test_sparks_timestamps_keep_every_digit(tmp_path):
    never = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)
    write(tmp_path / "a", {"t": TIMES["at_ns"]}, use_deprecated_int96_timestamps=True)
    write(tmp_path / "b", {"t": [WHEN, never]}, use_deprecated_int96_timestamps=True)
    assert samples(data.parquet(tmp_path / "a")) == [{"t": np.datetime64(-1234567890123456789, "ns")}]
    assert read(data.parquet(tmp_path / "b").batch(2)) == [{"t": [WHEN, never]}]
    assert "datetime64[us]" in str(failure(data.parquet(tmp_path).batch(3)))


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_batch_of_times_has_one_unit(framework, tmp_path):
    for unit in ("ms", "ns", "us"):
        write(tmp_path / unit, {"t": pa.array([WHEN], pa.timestamp(unit))})
    (batch,) = samples(data.parquet(tmp_path).batch(3), framework=framework)
    assert repr(batch["t"]) == repr(np.array([WHEN] * 3, "M8[ns]"))


@pytest.mark.parametrize("as_ints", [False, True])
def test_decimals_keep_their_digits(as_ints, tmp_path):
    columns = {
        "small": pa.array([Decimal("-0.10"), Decimal("0.00")], pa.decimal128(5, 2)),
        "long": pa.array([Decimal("123456789012345.678"), None], pa.decimal128(18, 3)),
        "id": pa.array([12345678901234567891, -(10**38) + 1], pa.decimal128(38, 0)),
        "vast": pa.array([Decimal("-" + "7" * 60 + ".25"), 1], pa.decimal256(70, 2)),
    }
    source = data.parquet(path := write(tmp_path / "a", columns, store_decimal_as_integer=as_ints))
    theirs = pq.read_table(path)
    assert repr(samples(source)) == repr(theirs.to_pylist())
    for _ in range(3):
        batches = samples(source.map(dict, pure=True, version=1, where="process").batch(2), cache="disk")
        assert repr(batches) == repr([theirs.to_pydict()])


def test_nested_floats_batch_alike_whatever_their_lengths(tmp_path):
    boxes = [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[9, 9]], []]
    columns = {
        "boxes": pa.array(boxes, pa.list_(pa.list_(pa.float32()))),
        "scores": pa.array([[1, 2], [3, 4], [5], []], pa.list_(pa.float32())),
    }
    source = data.parquet(write(tmp_path / "a", columns))
    assert [row["scores"].dtype for row in samples(source)] == [np.float32] * 4
    assert [batch["boxes"] for batch in read(source.padded_batch(2))] == [boxes[:2], [[[9, 9]], [[0, 0]]]]


def random_type(generator, depth):
    """A type, and a function that draws a value of it."""
    count = lambda: range(generator.choice([0, 1, 1, 2, 5]))  # noqa: E731
    kind = generator.choice(["list", "struct", "map", "leaf"]) if depth else "leaf"
    if kind == "leaf":
        arrow, draw = generator.choice(
            [
                (pa.uint32(), lambda: generator.getrandbits(32)),
                (pa.uint64(), lambda: generator.getrandbits(64)),
                (pa.int8(), lambda: generator.randrange(-128, 128)),
                (pa.float32(), lambda: generator.randrange(99) / 4),
                (pa.string(), lambda: "é" * len(count())),
                (pa.bool_(), lambda: generator.random() < 0.5),
            ]
        )
    else:
        (first, one), (second, other) = random_type(generator, depth - 1), random_type(generator, depth - 1)
        arrow, draw = {
            "list": (pa.list_(first), lambda: [one() for _ in count()]),
            "struct": (pa.struct([first.with_name("a"), second.with_name("b")]), lambda: {"a": one(), "b": other()}),
            "map": (pa.map_(pa.string(), first.with_name("value")), lambda: [(str(key), one()) for key in count()]),
        }[kind]
    nullable = generator.random() < 0.7
    return pa.field("item", arrow, nullable), lambda: None if nullable and generator.random() < 0.2 else draw()


def test_random_tables_read_and_resume_as_pyarrow_wrote_them(tmp_path):
    for seed in range(60):
        generator = random.Random(seed)
        fields = {name: random_type(generator, 3) for name in "xy"}
        rows = [{name: draw() for name, (_, draw) in fields.items()} for _ in range(200)]
        table = pa.Table.from_pylist(rows, pa.schema([field.with_name(name) for name, (field, _) in fields.items()]))
        layout = {"data_page_version": generator.choice(["1.0", "2.0"]), "use_dictionary": generator.random() < 0.5}
        pq.write_table(table, tmp_path / "a", row_group_size=150, data_page_size=64, write_batch_size=9, **layout)
        source, done = data.parquet(tmp_path / "a", columns=["y", "x"]), generator.randrange(1, 200)
        with source.load() as first, source.load() as second:
            start = [row for _, row in zip(range(done), first, strict=False)]
            second.load_state_dict(first.state_dict())
            assert plain([*start, *second]) == plain(rows), seed


def test_a_range_index_that_has_a_name_is_a_column(tmp_path):
    index = {"kind": "range", "name": "user", "start": 104, "stop": 99, "step": -2}
    table = pa.table({"x": [0, 1, 2]}, metadata={"pandas": json.dumps({"index_columns": [index]})})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=2)
    assert {row["x"]: row["user"] for row in read(data.parquet(path).shuffle())} == {0: 104, 1: 102, 2: 100}
    assert read(data.parquet(path, columns=["user"]))[2] == {"user": 100}
    pq.write_table(table.slice(1), path)
    assert read(data.parquet(path)) == [{"x": 1}, {"x": 2}]
