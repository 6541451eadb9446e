"""Folders, archives, Parquet and Python data sets, against the libraries that own them."""

import gzip
import os
import tarfile
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
import webdataset
import zstandard
from PIL import Image
from stoker import data
from stoker.data import image
from streams import failure, plain, read, samples, tar_of


def test_an_image_folder_has_torchvisions_samples(images):
    theirs, ours = torchvision.datasets.ImageFolder(images), data.image_folder(images)
    assert read(ours) == [{"image": Path(path).read_bytes(), "label": label} for path, label in theirs.samples]
    assert ours.classes == tuple(theirs.classes)


def test_patterns(tmp_path):
    for name in (
        "a/0.txt",
        "a/1.txt",
        "a/deep/2.txt",
        "a/.hidden.txt",
        "b/10.txt",
        "b/[x].md",
        os.fsdecode(b"b/\xff.bin"),
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"")

    def found(pattern):
        return [Path(sample["path"]).stem for sample in read(data.files(f"{tmp_path}/{pattern}"))]

    assert found("a") == found("a/**/*.txt") == ["0", "1", "2"]
    assert found("*/*.txt") == found("{a,b}/*.txt") == ["0", "1", "10"]
    assert found("a/{0..1}.txt") == found("a/?.txt") == ["0", "1"]
    assert found("b/[x].md") == ["[x]"] and len(found("b")) == 3
    for missing in ("c", "a/*.png", "a/{0..2}.txt"):
        with pytest.raises(data.DataError, match=str(tmp_path)):
            found(missing)


def test_a_folder_with_no_classes_is_refused(images):
    with pytest.raises(data.DataError, match="class"):
        data.image_folder(images / "0")


def test_links_that_loop_and_pipes_do_not_hang(tmp_path):
    (tmp_path / "file").write_text("x")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert [sample["bytes"] for sample in read(data.files(tmp_path))] == [b"x"]


def test_links_are_followed_and_give_no_file_twice(tmp_path):
    for name in ("root/own", "root/lost+found/junk", "far/linked/file", "far/beside"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "root/link").symlink_to(tmp_path / "far/linked")
    (tmp_path / "far/linked/up").symlink_to(tmp_path / "far")
    (tmp_path / "root/above").symlink_to(tmp_path)
    found = [sample["bytes"] for sample in read(data.files(tmp_path / "root"))]
    assert found == [b"root/own", b"far/linked/file", b"far/beside"]
    (tmp_path / "root/broken").symlink_to(tmp_path / "gone")
    assert failure(data.files(tmp_path / "root")).file == str(tmp_path / "root/broken")


def test_a_vast_file_is_refused(tmp_path):
    with (tmp_path / "vast").open("w") as file:
        file.truncate(1 << 40)
    assert "limit of 256 MiB" in str(failure(data.files(tmp_path / "vast")))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("layout", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_webdataset(compress, layout, tmp_path):
    key = "é" * 90 + "/v1.0/sample"
    members = [
        (f"{key}.cls", b"7"),
        (f"{key}.seg.PNG", b"\xff"),
        (f"{key}.json", b'{"a": [1]}'),
        ("README", b""),
        ("b.txt.gz", gzip.compress(b"hi")),
    ]
    (tmp_path / "shard").write_bytes(compress(tar_of(members, format=layout)))
    expected = [{"__key__": key, "cls": 7, "seg.png": b"\xff", "json": {"a": [1]}}, {"__key__": "b", "txt.gz": "hi"}]
    assert read(data.webdataset(tmp_path / "shard")) == expected


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", ["sample.tgz", "compressed.tar", "mpdata.tar"])
def test_public_shards(name, formats):
    path = str(formats / "webdataset" / name)
    theirs = webdataset.WebDataset(path, shardshuffle=False)
    expected = [{key: value for key, value in it.items() if key not in ("__url__", "__local_path__")} for it in theirs]
    assert read(data.webdataset(path, raw=True)) == expected


@pytest.mark.parametrize("length", [1024, 1300, 2048 + 600])
def test_a_shard_that_is_cut_short_is_an_error(length, tmp_path):
    (tmp_path / "shard").write_bytes(tar_of((f"{n}.bin", b"x" * 500) for n in range(9))[:length])
    assert "cut short" in str(failure(data.webdataset(tmp_path / "shard")))


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_parquet(compression, tmp_path):
    rows = [
        {"n": n, "s": str(n) if n % 3 else None, "b": b"\xff", "v": [0.5] * n, "m": {"x": [[n]]}} for n in range(30)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a", row_group_size=7, compression=compression)
    assert read(data.parquet(tmp_path / "a")) == rows
    assert read(data.parquet(tmp_path / "a", columns=["s", "n"])) == [{"s": it["s"], "n": it["n"]} for it in rows]
    assert '"label"' in str(failure(data.parquet(tmp_path / "a", columns=["label"])))
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-20])
    assert failure(data.parquet(tmp_path / "a")).file == str(tmp_path / "a")


def test_public_parquet_files(formats):
    for path in (formats / "parquet").glob("*.parquet"):
        theirs = pq.read_table(path)
        ours, expected = samples(data.parquet(path)), theirs.to_pylist()
        for name in (field.name for field in theirs.schema if pa.types.is_timestamp(field.type)):
            assert [row.pop(name) for row in ours] == [row.pop(name).to_numpy() for row in expected], path
        as_text = lambda rows: repr(plain(rows))  # noqa: E731
        assert as_text(ours) == as_text(expected), path


def test_a_torch_dataset(images):
    dataset = torchvision.datasets.ImageFolder(images)
    pixels, labels = next(
        iter(
            data.sequence(dataset)
            .map(image.CenterCrop(9), on=0)
            .map(image.ToTensor(), on=0)
            .batch(15)
            .load(framework="torch")
        )
    )
    steps = torchvision.transforms.Compose([torchvision.transforms.CenterCrop(9), torchvision.transforms.ToTensor()])
    assert torch.equal(pixels, torch.stack([steps(picture) for picture, _ in dataset]))
    assert labels.tolist() == dataset.targets


def test_a_hugging_face_dataset_and_its_parquet(images, tmp_path):
    paths = sorted(images.glob("*/*.png"))
    rows = {"image": [{"bytes": path.read_bytes(), "path": None} for path in paths]}
    dataset = datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image())
    dataset.to_parquet(tmp_path / "a.parquet")
    expected = [np.asarray(Image.open(path).convert("RGB")).tolist() for path in paths]
    for pipeline in (
        data.parquet(tmp_path / "a.parquet").map(image.Decode(), on="image"),
        data.sequence(dataset).map(lambda picture: picture.convert("RGB"), on="image"),
        data.iterable(dataset.to_iterable_dataset()).map(lambda picture: picture.convert("RGB"), on="image"),
    ):
        assert [sample["image"].tolist() for sample in samples(pipeline)] == expected
