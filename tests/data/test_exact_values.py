"""Numbers, features and pixels reach the batch as their files have them."""

import json
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from stoker import data
from stoker.data import image
from streams import apply, encoded, failure, read, samples, tar_of

JSON = [
    *(str(number) for number in (2**63, 2**64 + 1, -(2**63) - 1, 2**127, -(10**400) - 1)),
    "[NaN, Infinity, -Infinity, 1e999, -0, -0.0, 1E+2, 0.1, 2.2250738585072011e-308, 9007199254740993.0]",
    r'["cut \ud83d", "\ude00\ud83d\ude00\ud83dé", "\"\\\/\b\f\n\r\t\u0000\u00E9", ""]',
    '{"a": 1, "b": {}, "a": [true, false, null]}',
    "{" + ", ".join(f'"{n % 30}": {n}' for n in range(40)) + "}",
]


def test_json_is_read_as_python_reads_it(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(JSON))
    (tmp_path / "a.tar").write_bytes(tar_of((f"{n}.json", text.encode()) for n, text in enumerate(JSON)))
    expected, source = ascii([json.loads(text) for text in JSON]), data.jsonl(tmp_path / "a.jsonl")
    assert ascii(samples(source)) == expected
    assert ascii([sample["json"] for sample in samples(data.webdataset(tmp_path / "a.tar"))]) == expected
    for _ in range(3):
        assert (
            ascii(samples(source.map(lambda it: it, pure=True, version=1, where="process"), cache="disk")) == expected
        )
    (tmp_path / "a.jsonl").write_text("9" * 4301)
    assert "limit of 4300 digits" in str(failure(source))


def test_damaged_json_is_refused_when_python_refuses_it(tmp_path):
    generator, lines, expected = random.Random(0), ["0"], [0]
    for _ in range(5000):
        text = generator.choice(JSON[5:8])
        at = generator.randrange(len(text))
        lines.append(text[:at] + generator.choice(["", *'[]{},:"\\-+.eu0 \té']) + text[at + generator.randrange(3) :])
        try:
            expected.append(json.loads(lines[-1]))
        except ValueError:
            continue
    (tmp_path / "a").write_text("\n".join(lines))
    assert ascii(samples(data.jsonl(tmp_path / "a"), on_error="skip")) == ascii(expected)


@pytest.mark.parametrize(
    "values",
    [[1, 2**64], [1, 2**200], [-1, 2**63], [0.5, 2**53 + 1], [[0.5], [2**53 + 1]], [[0.5, 2**53 + 1]]],
    ids=str,
)
def test_a_batch_rounds_no_int(values):
    assert read(data.sequence(values).batch(2)) == [values]


def test_lists_of_arrays_are_not_turned_in_only_some_batches():
    views = [[np.zeros(2), np.ones(2)]] * 2
    assert read(data.sequence(views).batch(2)) == [[[[0, 0], [0, 0]], [[1, 1], [1, 1]]]]
    assert "collate=list" in str(failure(data.sequence([views[0], views[0][:1]]).batch(2)))


def tfrecord_of(rows):
    """Each row maps names to lists of small ints."""

    def checksum(contents):
        crc = 0xFFFFFFFF
        for byte in contents:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    def field(number, contents):
        return bytes([number << 3 | 2, len(contents)]) + contents

    def record(row):
        entries = (field(1, name.encode()) + field(2, field(3, field(1, bytes(ints)))) for name, ints in row.items())
        example = field(1, b"".join(field(1, entry) for entry in entries))
        length = struct.pack("<Q", len(example))
        return length + checksum(length) + example + checksum(example)

    return b"".join(map(record, rows))


def test_a_tfrecords_feature_has_one_type(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("records")
    (tmp_path / "0").write_bytes(tfrecord_of([{"label": [1], "ids": [7]}]))
    (tmp_path / "1").write_bytes(tfrecord_of([{"label": [2], "ids": [8, 9]}, {"label": [3], "ids": []}]))
    rows = [{"label": 1, "ids": [7]}, {"label": 2, "ids": [8, 9]}, {"label": 3, "ids": []}]
    assert read(data.tfrecord(tmp_path)) == rows
    assert sorted(read(data.tfrecord(tmp_path).shuffle()), key=lambda row: row["label"]) == rows
    assert read(data.tfrecord(tmp_path).padded_batch(3)) == [{"label": [1, 2, 3], "ids": [[7, 0], [8, 9], [0, 0]]}]
    with pytest.raises(data.DataError, match='lists= names "idz"'):
        data.tfrecord(tmp_path, lists=["idz"])

    # The same record is cached apart where its feature is not a list.
    for paths, first in [(tmp_path, [7])] * 3 + [(tmp_path / "0", 7)]:
        assert read(data.tfrecord(paths).map(dict, pure=True, version=1), cache="disk")[0]["ids"] == first

    (tmp_path / "0").write_bytes((tmp_path / "0").read_bytes() * 1000)
    error = failure(data.tfrecord(tmp_path))
    assert (error.file, error.record) == (str(tmp_path / "1"), 1) and 'lists=["ids"]' in str(error)
    assert read(data.tfrecord(tmp_path, lists=["ids"]))[999:] == rows


DEEP = np.random.default_rng(0).integers(0, 65536, (6, 8), np.uint16)


def png_of(rows, width, depth, colour):
    def chunk(name, contents):
        return struct.pack(">I", len(contents)) + name + contents + struct.pack(">I", zlib.crc32(name + contents))

    header = struct.pack(">IIBBBBB", width, len(rows), depth, colour, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def test_deep_gray_is_scaled_as_deep_colour_is():
    big_endian = DEEP.astype(">u2")
    gray = [
        *(encoded(Image.fromarray(DEEP), kind) for kind in ("PNG", "TIFF", "JPEG2000")),
        encoded(Image.fromarray(big_endian), "TIFF"),
        b"P5 8 6 65535\n" + big_endian.tobytes(),
    ]
    colour = [png_of([row.tobytes() for row in big_endian.repeat(n, 1)], 8, 16, kind) for n, kind in ((3, 2), (2, 4))]
    for file in gray + colour:
        for decode, channels in ((image.Decode(), 3), (image.Decode("GRAY", apply_exif_orientation=True), 1)):
            assert np.array_equal(apply(file, decode), (DEEP >> 8)[..., None].repeat(channels, 2)), file[:26]
    for file in gray:
        assert np.array_equal(apply(file, image.DecodeMask()), DEEP), file[:26]
    negative = encoded(Image.fromarray(DEEP), "TIFF", tiffinfo={262: 0})
    assert np.array_equal(apply(negative, image.Decode("GRAY"))[..., 0], 255 - (DEEP >> 8))


@pytest.mark.parametrize(
    "pixels", [DEEP.astype(np.int32) - 9999, (DEEP / 65535).astype(np.float32)], ids=["int", "float"]
)
def test_pixels_with_no_range_are_not_clipped(pixels):
    file = encoded(Image.fromarray(pixels), "TIFF")
    assert "DecodeMask" in str(failure(data.sequence([file]).map(image.Decode())))
    assert np.array_equal(apply(file, image.DecodeMask()), pixels)
    fitting = encoded(Image.fromarray((DEEP >> 8).astype(pixels.dtype)), "TIFF")
    assert np.array_equal(apply(fitting, image.Decode("GRAY"))[..., 0], DEEP >> 8)


def test_a_mask_has_its_stored_labels():
    for file in (
        png_of([[0b00011011]], 4, 2, 0),
        png_of([[0x01, 0x23]], 4, 4, 0),
        b"P5 4 1 20\n\0\1\2\3",
        b"P2 4 1 1000\n0 1 2 3",
    ):
        assert apply(file, image.DecodeMask()).tolist() == [[0, 1, 2, 3]], file
    page = Image.new("L", (2, 2))
    volume = encoded(page, "TIFF", save_all=True, append_images=[page])
    assert "2 pages" in str(failure(data.sequence([volume]).map(image.DecodeMask())))
