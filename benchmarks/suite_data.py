"""`suite_data.py FOLDER PHOTOS SPEECH` makes the suite's data: `main`, and a sixteenth as much in `warm`.

Photos, videos, tiles and sounds are cut from real photos and speech. Outlines of objects and CT volumes are random.
"""

import json
import random
import sys
import tarfile
from pathlib import Path
from typing import Any

import av
import h5py
import nibabel
import numpy as np
import soundfile
import soxr
from loaders import CLASSES, FRAMES
from PIL import Image, ImageDraw
from scipy import ndimage

Size = tuple[int, int]
# A class, and the corners of an outline.
Thing = tuple[int, Any]


class Maker:
    def __init__(self, root: Path, share: float, photos: Path, speech: Path) -> None:
        self.root, self.share = root, share
        self.photos = [Image.open(path).convert("RGB") for path in sorted(photos.glob("*.jpg"))]
        self.speech = np.concatenate([soundfile.read(it, dtype="float32")[0] for it in sorted(speech.glob("*.wav"))])
        self.random = random.Random(root.name)
        self.noise = np.random.default_rng(self.random.getrandbits(32))

    def names(self, count: int) -> list[str]:
        return [f"{index:04}" for index in range(max(round(count * self.share), 2))]

    def path(self, name: str) -> Path:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def photo(self, *sizes: Size) -> Image.Image:
        size, source = self.random.choice(sizes), self.random.choice(self.photos)
        scale = min(source.width / size[0], source.height / size[1]) * self.random.uniform(0.85, 1)
        width, height = size[0] * scale, size[1] * scale
        left, top = self.random.uniform(0, source.width - width), self.random.uniform(0, source.height - height)
        return source.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))

    def things(self, size: Size) -> list[Thing]:
        """Seven, which is COCO's mean."""
        angles = np.arange(24) * np.pi / 12
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        radii = self.noise.uniform(0.04, 0.24, (7, 1, 1)) * self.noise.uniform(0.7, 1, (7, 24, 1))
        outlines = (self.noise.uniform(0.25, 0.75, (7, 1, 2)) + radii * directions) * size
        return [(self.random.randrange(1, CLASSES), outline) for outline in outlines]

    def yolo_labels(self, name: str, things: list[Thing], size: Size) -> None:
        boxes = [(label, it.min(0) / size, it.max(0) / size) for label, it in things]
        rows = [[label, *(low + high) / 2, *(high - low)] for label, low, high in boxes]
        self.path(name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

    def classes(self) -> None:
        with tarfile.open(self.path("shard-000.tar"), "w") as shard:
            for index, name in enumerate(self.names(512)):
                photo, caption = self.path(f"cls/{index % 4}/{name}.jpg"), self.path(f"captions/{name}.txt")
                image = self.photo((500, 375), (500, 375), (500, 333), (375, 500))
                image.save(photo, quality=94, subsampling=index % 2 * 2)
                caption.write_text(f"a photo of thing number {index} in a field")
                for file in (photo, caption):
                    shard.add(file, file.name)

    def objects(self) -> None:
        """The same photos and outlines in the layouts of COCO, YOLO and Pascal VOC."""
        images, annotations, names = [], list[dict[str, Any]](), self.names(192)
        for index, name in enumerate(names):
            image, path = self.photo((640, 480), (640, 427), (480, 640)), self.path(f"coco/images/{name}.jpg")
            image.save(path, quality=95, subsampling=index % 2 * 2)
            self.path(f"voc/VOCdevkit/VOC2012/JPEGImages/{name}.jpg").write_bytes(path.read_bytes())
            images.append({"id": index, "file_name": path.name, "width": image.width, "height": image.height})
            things, mask = self.things(image.size), Image.new("L", image.size)
            self.yolo_labels(f"coco/labels/{name}.txt", things, image.size)
            for label, outline in things:
                corners, sides = outline.ravel().tolist(), np.ptp(outline, 0)
                ImageDraw.Draw(mask).polygon(corners, label)
                shape = {"bbox": [*outline.min(0), *sides], "area": sides.prod(), "segmentation": [corners]}
                ids = {"id": len(annotations) + 1, "image_id": index, "category_id": label}
                annotations.append({**ids, **shape, "iscrowd": 0})
            mask.save(self.path(f"coco/masks/{name}.png"))
            mask.putpalette(self.noise.bytes(768))
            mask.save(self.path(f"voc/VOCdevkit/VOC2012/SegmentationClass/{name}.png"))
        categories = [{"id": label, "name": str(label)} for label in range(CLASSES)]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        self.path("coco/instances.json").write_text(json.dumps(coco))
        self.path("voc/VOCdevkit/VOC2012/ImageSets/Segmentation/train.txt").write_text("\n".join(names))

    def large_photos(self) -> None:
        """Collages, since an enlarged photo has too little detail."""
        names = self.names(48)
        for name in names:
            image = Image.new("RGB", self.random.choice([(1920, 1080), (2048, 1365), (1536, 2048), (2400, 1600)]))
            for top in range(0, image.height, 400):
                for left in range(0, image.width, 600):
                    corner = left - self.random.randrange(30), top - self.random.randrange(20)
                    image.paste(self.random.choice(self.photos), corner)
            image.save(self.path(f"large/images/{name}.jpg"), quality=90)
            self.yolo_labels(f"large/labels/{name}.txt", self.things(image.size), image.size)
        rows = (json.dumps({"file_name": f"{name}.jpg", "text": f"picture {name}"}) for name in names)
        self.path("large/images/metadata.jsonl").write_text("\n".join(rows) + "\n")

    def sounds(self) -> None:
        for name in self.names(96):
            start, length = self.random.randrange(len(self.speech)), round(16000 * self.random.uniform(8, 16))
            wave = self.speech.take(range(start, start + length), mode="wrap") * self.random.uniform(0.6, 1)
            soundfile.write(self.path(f"audio/{name}.flac"), wave, 16000)
            soundfile.write(self.path(f"audio/{name}.wav"), soxr.resample(wave, 16000, 44100), 44100)

    def videos(self) -> None:
        """Of Kinetics' size: the camera moves over one photo, and another moves across it."""
        for name in self.names(12):
            scene, inset = self.photo((640, 427)), self.photo((96, 96))
            with av.open(self.path(f"video/{name}.mp4"), "w") as file:
                stream: Any = file.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20", "g": "60"})
                stream.width, stream.height = size = 340, 256
                for time in range(FRAMES):
                    view = (0.7 * time, 0.3 * time, 340 + 1.3 * time, 256 + 0.75 * time)
                    frame = scene.resize(size, Image.Resampling.BILINEAR, view)
                    frame.paste(inset, (time, time // 2))
                    file.mux(stream.encode(av.VideoFrame.from_image(frame)))
                file.mux(stream.encode())

    def volumes(self) -> None:
        """A noisy body in air, with a quarter of the voxels of the Medical Decathlon's spleen scans."""
        rows, columns = np.ogrid[-128:128, -128:128]
        is_body, spacing = (np.hypot(rows, 1.3 * columns) < 115)[..., None], np.diag([-1.6, 1.6, 3, 1])
        for name in self.names(4):
            tissue = ndimage.zoom(self.noise.normal(size=(16, 16, 6)), 16, order=1)
            scan = np.where(is_body, self.noise.normal(40 + 90 * tissue, 12), -1000).astype(np.int16)
            for kind, voxels in (("images", scan), ("labels", (is_body & (tissue > 1.2)).astype(np.uint8))):
                nibabel.save(nibabel.Nifti1Image(voxels, spacing), self.path(f"ct/{kind}/{name}.nii.gz"))

    def tiles(self) -> None:
        names, shape = self.names(256), (6, 256, 256)
        with h5py.File(self.path("arrays/all.h5"), "w") as file:
            table = file.create_dataset("x", (len(names), *shape), np.uint16, chunks=(1, *shape), compression="gzip")
            for index, name in enumerate(names):
                bands = np.array([band for _ in range(2) for band in self.photo((256, 256)).split()], np.uint16)
                table[index] = tile = bands * 16 + self.noise.integers(0, 16, shape, np.uint16)
                np.save(self.path(f"arrays/{name}.npy"), tile)
                np.savez_compressed(self.path(f"arrays/{name}.npz"), x=tile)


def main() -> None:
    folder, photos, speech = map(Path, sys.argv[1:])
    for name, share in (("warm", 1 / 16), ("main", 1)):
        it = Maker(folder / name, share, photos, speech)
        for make in (it.classes, it.objects, it.large_photos, it.sounds, it.videos, it.volumes, it.tiles):
            make()


if __name__ == "__main__":
    main()
