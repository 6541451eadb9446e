"""Ultralytics' own training loader, with its default augmentation.

It holds the images of the last eight batches. Small batches keep those a small part of the data, as in real use.
"""

from ultralytics import settings
from ultralytics.cfg import get_cfg
from ultralytics.data import build_dataloader, build_yolo_dataset

from . import CLASSES, WORKERS, Counted

settings.update(sync=False)


def _loader(images: str, batch: int) -> Counted:
    data = {"names": dict(enumerate(map(str, range(CLASSES)))), "nc": CLASSES, "channels": 3}
    dataset = build_yolo_dataset(get_cfg(overrides={"imgsz": 640}), images, batch, data, mode="train")
    return build_dataloader(dataset, batch, WORKERS, shuffle=True), len(dataset)


def detect(folder: str) -> Counted:
    return _loader(f"{folder}/coco/images", 4)


def large(folder: str) -> Counted:
    return _loader(f"{folder}/large/images", 1)
