"""Every kind of JPEG, PNG and WebP file, through each library's decoder in each of its modes; whole and damaged."""

import importlib.util
import os
import random
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import cv2
import numpy as np
import torch
from harness import SCALE, SEED, attempt, digest, encoded, fetched, main, scenario
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import io as vision_io
from torchvision.transforms import functional

folder = tempfile.TemporaryDirectory()
# Errors name the files.
os.chdir(folder.name)
draw = random.Random(SEED)
WIDTH, HEIGHT = 101, 90
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def noise(mode):
    return Image.frombytes(mode, (WIDTH, HEIGHT), draw.randbytes(WIDTH * HEIGHT * len(mode)))


def png(kind, depth, *chunks):
    length = -(-WIDTH * depth * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind] // 8)
    rows = b"".join(bytes([draw.randrange(5)]) + draw.randbytes(length) for _ in range(HEIGHT))
    header = (b"IHDR", struct.pack(">IIBB3x", WIDTH, HEIGHT, depth, kind))
    parts = [
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in (header, *chunks, (b"IDAT", zlib.compress(rows, 1)), (b"IEND", b""))
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def exif(orientation, thumbnail_orientation=None):
    """With a camera's name before the orientation, and a resolution and a second directory after it."""
    entries = [(0x010F, 2, 8, 80), *[(0x0112, 3, 1, orientation)] * bool(orientation), (0x011A, 5, 1, 88)]
    directory = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *entry) for entry in entries)
    tiff = b"II*\0\x08\0\0\0" + directory + struct.pack("<I", 96 if thumbnail_orientation else 0)
    second = struct.pack("<HHHIII", 1, 0x0112, 3, 1, thumbnail_orientation or 1, 0)
    return b"Exif\0\0" + tiff.ljust(80, b"\0") + b"camera\0\0" + struct.pack("<II", 72, 1) + second


def with_segments(file, *bodies):
    return file[:2] + b"".join(b"\xff\xe1" + struct.pack(">H", len(it) + 2) + it for it in bodies) + file[2:]


def damaged(file, within=None):
    file = bytearray(file)
    at = draw.randrange(min(len(file), within or draw.choice([len(file), 700])))
    file[at : at + draw.choice([1, 1, 1, 0, 9])] = draw.randbytes(1)
    return bytes(file)


def saved(files):
    paths = [Path(digest(file)) for file in files]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    return list(map(str, paths))


def palette(count):
    return b"PLTE", draw.randbytes(3 * count)


GAMMA, XMP = (b"gAMA", struct.pack(">I", 45455)), b"http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation='3'/>"
JPEGS = [
    encoded(noise(mode), "JPEG", quality=99, subsampling=subsampling, progressive=progressive)
    for mode, subsampling in (("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0))
    for progressive in (False, True)
]
TURNED = [with_segments(JPEGS[orientation % 2 * 4], exif(orientation)) for orientation in range(1, 9)]
PNGS = [png(kind, 8) for kind in (0, 2, 6)] + [png(3, 8, palette(256)), png(3, 8, palette(21))]
PLAIN = [*JPEGS, *TURNED, *PNGS]
PLAIN += [encoded(noise(mode), "WEBP", lossless=it, method=0) for mode in ("RGB", "RGBA") for it in (False, True)]
RARE = [
    *(png(0, depth) for depth in (1, 2, 4, 16)),
    *(png(kind, 16) for kind in (2, 4, 6)),
    png(4, 8),
    png(0, 8, (b"tRNS", b"\0\7")),
    png(2, 8, (b"tRNS", b"\0\7" * 3)),
    png(2, 8, GAMMA),
    png(0, 8, GAMMA),
    png(3, 8, GAMMA, palette(256)),
    png(2, 8, (b"sBIT", b"\5\6\5"), (b"bKGD", bytes(6)), palette(9)),
    png(2, 8, (b"eXIf", exif(6)[6:])),
    png(2, 8, (b"NEWS", b"")),
    encoded(noise("RGB"), "WEBP", exif=exif(6)),
    encoded(noise("CMYK"), "JPEG"),
    *(with_segments(JPEGS[4], *it) for it in ([XMP, exif(6)], [exif(6), XMP], [exif(1), exif(6)], [exif(6), exif(1)])),
    *(with_segments(JPEGS[4], it) for it in (XMP, exif(0, 6), exif(6, 3), exif(9), b"Exif\0\0" + exif(6), b"E")),
]
# torchvision writes past the end of its tensor for these, or leaves part of it unwritten.
PALETTES = [png(3, depth, palette(1 << depth)) for depth in (1, 2, 4)]
PALETTES = saved([*PALETTES, png(3, 8, palette(256), (b"tRNS", bytes(range(99))))])
DAMAGED = [damaged(draw.choice(PLAIN)) for _ in range(100 * SCALE)]
DAMAGED += [with_segments(JPEGS[4], damaged(exif(draw.choice([1, 6])), 60)) for _ in range(150 * SCALE)]
PLAIN, RARE, DAMAGED = saved(PLAIN), saved(RARE), saved(DAMAGED)


def each(ways, paths):
    def read(way, path):
        value = way(path)
        if isinstance(value, torch.Tensor):
            return value, value._is_view()
        return (value, value.strides, value.flags.writeable) if isinstance(value, np.ndarray) else value

    return fetched(lambda it: attempt(read, *it), [(way, path) for path in paths for way in ways], batch_size=len(ways))


def opencv_ways(*flags):
    return [lambda path, it=it: cv2.imread(path, it) for it in flags]


def torchvision_ways(*modes):
    return [lambda path, it=it: vision_io.decode_image(path, it, True) for it in modes]


@scenario
def opencv_plain():
    """Twice, so that the cache serves."""
    return each(opencv_ways(1, 0, -1, 256, 4, 6, 2, 129), PLAIN * 2)


@scenario
def opencv_calls():
    ways = [
        lambda path: cv2.imread(Path(path)),
        lambda path: cv2.imread(np.str_(path), np.int32(0)),
        lambda path: cv2.imread(flags=-1, filename=path),
        lambda path: cv2.imdecode(buf=np.fromfile(path, np.uint8)[:, None], flags=1),
    ]
    return each(ways, PLAIN)


@scenario
def opencv_rare():
    wrong = [
        lambda path: cv2.imread(path.encode()),
        lambda path: cv2.imread(path, True),
        lambda path: cv2.imread(path, 1.0),
        lambda path: cv2.imread(path, flag=1),
        lambda path: cv2.imread(path, np.zeros((HEIGHT, WIDTH, 3), np.uint8), 1),
        lambda path: cv2.imdecode(np.fromfile(path, np.uint8)[::-1], 1),
        lambda path: cv2.imdecode(Path(path).read_bytes(), 1),
        *opencv_ways(257, 17, -2, 1 << 40),
    ]
    rare = each(opencv_ways(1, 0, -1, 256, 4, 6, 2, 3), RARE + PALETTES)
    return rare, each(wrong, PLAIN[:2]), each(opencv_ways(1), DAMAGED)


@scenario
def torchvision_plain():
    return each(torchvision_ways("UNCHANGED", "RGB"), PLAIN)


@scenario
def torchvision_rare():
    ways = [
        *torchvision_ways("UNCHANGED", "RGB", "GRAY"),
        lambda path: vision_io.decode_png(vision_io.read_file(path), mode="rgb"),
        lambda path: vision_io.decode_webp(vision_io.read_file(path)),
        lambda path: vision_io.decode_jpeg(vision_io.read_file(path), "gray", "cpu", apply_exif_orientation=True),
    ]
    # A damaged PNG can crash it.
    others = [path for path in DAMAGED if not Path(path).read_bytes().startswith(b"\x89")]
    with_alpha = each(torchvision_ways("RGBA", "GRAY_ALPHA"), PLAIN[:3] + PLAIN[16:19] + PLAIN[-4:])
    return each(ways, PLAIN + RARE), with_alpha, each(torchvision_ways("RGB"), PALETTES[:3] + others)


def everything(image):
    """Through Pillow's own pixels, and not as bytes."""
    image.getpixel((0, 0))
    palette = image.palette and (image.palette.mode, bytes(image.palette.palette))
    return image, image.getpalette(None), palette, image.readonly


@scenario
def pillow_plain():
    return each([lambda path: np.asarray(Image.open(path)), lambda path: everything(Image.open(path))], PLAIN)


@scenario
def pillow_rare():
    ways = [
        lambda path: np.array(Image.open(path)),
        lambda path: everything(Image.open(path).crop((3, 4, 50, 60)).transpose(Image.Transpose.ROTATE_90)),
        lambda path: everything(Image.open(path).convert("RGB")),
    ]
    return each(ways, RARE + PALETTES), each(ways[1:], DAMAGED[: 100 * SCALE])


@scenario(native=1)
def masks():
    def sample(path):
        mask = functional.resize(Image.open(path), 120, functional.InterpolationMode.NEAREST)
        mask = functional.rotate(functional.hflip(functional.pad(mask, [0, 0, 9, 30], fill=255)), 9, fill=255)
        return functional.pil_to_tensor(functional.crop(mask, 5, 6, 100, 110))

    return fetched(sample, PLAIN[19:21] + PALETTES[:3], batch_size=5, collate_fn=torch.stack)


@scenario
def random_steps_on_palettes_and_16_bits():
    def in_place(change):
        return lambda draw, it: (change(draw, it), it)[1]

    steps = [
        lambda draw, it: it.resize((draw.randint(1, 120), draw.randint(1, 120)), draw.choice([0, 2, None])),
        lambda draw, it: it.crop((draw.randint(-3, 1), 0, draw.randint(2, 110), it.height)),
        lambda draw, it: it.transpose(draw.randrange(7)),
        lambda draw, it: it.rotate(
            draw.randint(1, 80), draw.choice([0, 0, 2]), fillcolor=draw.choice([None, 9, "red"])
        ),
        lambda draw, it: it.convert(draw.choice(["L", "RGB", "RGBA", "P", None, "I", "1"])),
        lambda draw, it: it.copy(),
        lambda draw, it: it.point(lambda value: value * 2),
        lambda draw, it: it.filter(ImageFilter.SMOOTH),
        lambda draw, it: ImageOps.expand(it, draw.choice([2, (1, 3), -1]), draw.choice([0, 255, 300, "blue"])),
        lambda draw, it: draw.choice([ImageOps.equalize, ImageOps.autocontrast, ImageOps.invert])(it),
        lambda draw, it: ImageEnhance.Contrast(it).enhance(0.5),
        lambda draw, it: functional.pad(it, 3, 7, draw.choice(["constant", "constant", "edge"])),
        lambda draw, it: functional.resized_crop(it, 1, 1, 9, 9, [12, 13]),
        lambda draw, it: Image.fromarray(np.asarray(it.resize((130, 130)))[::-1]),
        in_place(lambda draw, it: it.putpalette(draw.randbytes(draw.choice([12, 768])), draw.choice(["RGB", "RGBA"]))),
        in_place(lambda draw, it: it.paste(it.crop((0, 0, 2, 2)), (1, 1))),
        in_place(lambda draw, it: ImageDraw.Draw(it).line((0, 0, 9, 9), 3)),
        in_place(lambda draw, it: it.info.update(transparency=3)),
    ]
    paths = [*PLAIN[19:21] * 2, *PALETTES, RARE[3], PLAIN[16]]

    def sample(case):
        draw = random.Random(f"{SEED} {case}")
        images = [Image.open(draw.choice(paths))]
        for step in draw.choices(steps, k=draw.randint(1, 5)):
            images.append(step(draw, images[-1]))
        return np.asarray(images[-1]), everything(images[-1]), everything(draw.choice(images))

    return fetched(lambda case: attempt(sample, case), range(600 * SCALE), batch_size=7)


def torchcodec_ways(*modes, **options):
    from torchcodec import decoders

    return [lambda path, it=it: decoders.decode_image(path, mode=it, **options) for it in modes]


def torchcodec_plain():
    return each(torchcodec_ways("UNCHANGED", "RGB"), PLAIN)


def torchcodec_rare():
    from torchcodec import decoders

    ways = [
        *torchcodec_ways("UNCHANGED", "RGB", "GRAY", "RGBA", "GRAY_ALPHA", "sepia"),
        *torchcodec_ways("UNCHANGED", output_dtype="auto"),
        *torchcodec_ways("RGB", output_dtype=torch.uint16),
        lambda path: decoders.decode_png(Path(path).read_bytes()),
        lambda path: decoders.decode_webp(Path(path)),
        lambda path: decoders.decode_jpeg([path, path]),
    ]
    return each(ways, PLAIN + RARE + PALETTES), each(torchcodec_ways("RGB"), DAMAGED)


if importlib.util.find_spec("torchcodec"):
    scenario(torchcodec_plain)
    scenario(torchcodec_rare)

if __name__ == "__main__":
    sys.argv += os.environ.get("TEST_SCENARIOS", "").split()
    main()
