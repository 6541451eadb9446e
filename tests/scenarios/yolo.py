"""Ultralytics' data sets, and its own training."""

import contextlib
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

os.environ.update(
    YOLO_CONFIG_DIR=tempfile.mkdtemp(), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false"
)
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1")

import albumentations
import cv2
import numpy as np
import torch
import ultralytics
from harness import FILES, JPEGS, attempt, digest, main, scenario
from ultralytics.cfg import get_cfg
from ultralytics.data import augment, build_dataloader, build_yolo_dataset

ultralytics.settings.update(sync=False)
HOME = Path(os.environ["YOLO_CONFIG_DIR"])
DATA = {"names": {0: "a", 1: "b"}, "nc": 2, "channels": 3, "kpt_shape": [2, 3], "flip_idx": [1, 0]}
EVERYTHING = {"mixup": 0.5, "cutmix": 0.5, "flipud": 0.5, "degrees": 20.0, "shear": 5.0, "bgr": 0.3, "mosaic": 0.8}


def folder_for(task):
    folder, draw = HOME / task, random.Random(0)
    if not folder.exists():
        for name in ("images", "labels"):
            (folder / name).mkdir(parents=True)
        for index, path in enumerate([*JPEGS[:10], *[it for it in FILES if it.suffix == ".png"][:2]]):
            shutil.copy(path, folder / "images" / f"{index}{path.suffix}")
            rows = []
            for _ in range(index % 4):
                x, y, side = draw.uniform(0.2, 0.8), draw.uniform(0.2, 0.8), draw.uniform(0.1, 0.2)
                corners = [x - side, y - side, x + side, y - side / 2, x + side, y + side, x, y + side]
                numbers = {"detect": [x, y, side, side], "pose": [x, y, side, side, x, y, 2, x + side / 3, y, 1]}
                rows.append(" ".join(map(str, [index % 2, *numbers.get(task, corners)])))
            (folder / "labels" / f"{index}.txt").write_text("\n".join(rows))
    return folder


def data_set(task="detect", mode="train", channels=3, **settings):
    config = get_cfg(overrides={"task": task, "imgsz": 96, **settings})
    data = {**DATA, "channels": channels}
    with contextlib.redirect_stdout(sys.stderr):
        return build_yolo_dataset(config, str(folder_for(task) / "images"), 4, data, mode=mode, rect=mode == "val")


def batches(dataset, workers=0):
    loader = build_dataloader(dataset, 4, workers, shuffle=not dataset.rect, pin_memory=False)
    results = [digest({**batch, "im_file": None}) for _ in range(2) for batch in loader]
    # What a script can see of the recent images.
    return results, [it if it is None else (type(it).__name__, it, it.strides) for it in dataset.ims]


@scenario
def detection():
    return batches(data_set()), batches(data_set(), workers=1), batches(data_set(**EVERYTHING, imgsz=160))


@scenario
def samples_are_recorded_until_they_are_collated():
    def are_recorded(samples):
        return [hasattr(it["img"], "_stoker_storage") for it in samples]

    for dataset in data_set(), data_set("segment", **EVERYTHING), data_set(mode="val"):
        batch = next(iter(torch.utils.data.DataLoader(dataset, 8, collate_fn=are_recorded)))
        assert batch == ["STOKER_RUN" in os.environ] * 8


@scenario
def segmentation():
    return [batches(data_set("segment", copy_paste=0.7, copy_paste_mode=mode)) for mode in ("flip", "mixup")]


@scenario
def poses_and_turned_boxes():
    return batches(data_set("pose", **EVERYTHING, perspective=0.0005)), batches(data_set("obb", mosaic=0.0))


@scenario
def validation():
    return batches(data_set(mode="val")), batches(data_set("segment", mode="val", imgsz=320))


@scenario
def gray_images_and_images_in_memory():
    return batches(data_set(channels=1, **EVERYTHING)), batches(data_set(cache="ram", **EVERYTHING))


@scenario
def nine_images():
    dataset = data_set()
    dataset.transforms[0][0] = augment.Mosaic(dataset, imgsz=96, n=9)
    return batches(dataset)


@scenario
def with_albumentations():
    colours = [albumentations.Blur(p=0.3), albumentations.RandomBrightnessContrast(p=0.5)]
    moves = [albumentations.HorizontalFlip(), albumentations.ToGray(p=0.3)]
    return [batches(data_set(augmentations=steps)) for steps in (colours, moves)]


@scenario
def changes_in_place_reach_the_recent_images():
    dataset = data_set()
    steps = [augment.CutMix(dataset, p=0.5), augment.RandomHSV(), augment.RandomFlip(), augment.LetterBox((96, 96))]
    dataset.transforms = augment.Compose([*steps, dataset.transforms[-1]])
    return attempt(batches, dataset)


@scenario
def other_code_sees_real_arrays():
    seen = []

    def note(image):
        seen.append((type(image).__name__, image.copy(), image.strides, memoryview(image).shape))

    def unknown(labels):
        note(labels["img"])
        labels["img"][::7] = 3
        return labels

    class Subclass(augment.RandomHSV):
        def apply_image(self, labels, params=None):
            return super().apply_image(unknown(labels), params)

    def noting(stock):
        return lambda image, *arguments, **keywords: note(image) or stock(image, *arguments, **keywords)

    dataset = data_set(**EVERYTHING)
    dataset.transforms.insert(-1, unknown)
    dataset.transforms[0].insert(1, unknown)
    dataset.transforms.insert(1, Subclass())
    results = [batches(dataset)]
    flip, warp, resize = augment.RandomFlip.apply_image, cv2.warpAffine, cv2.resize
    augment.RandomFlip.apply_image = lambda self, labels, params: flip(self, unknown(labels), params)
    cv2.warpAffine, cv2.resize = noting(warp), noting(resize)
    results.append(batches(data_set()))
    augment.RandomFlip.apply_image, cv2.warpAffine, cv2.resize = flip, warp, resize
    return results, seen


@scenario
def errors():
    dataset = data_set()
    dataset.im_files = [f"{name}.gone" for name in map(os.path.basename, dataset.im_files)]
    flipped = data_set()
    flipped.transforms.insert(1, augment.RandomFlip(1.0))
    return attempt(batches, dataset), attempt(batches, flipped)


@scenario
def training():
    folder = folder_for("detect")
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnames: [a, b]\n")
    model, losses = ultralytics.YOLO("yolo11n.yaml"), []
    model.add_callback("on_train_batch_end", lambda trainer: losses.append(trainer.loss.detach().clone()))
    # It would download a font.
    ultralytics.data.utils.check_font = lambda *_: None
    settings = {"epochs": 2, "close_mosaic": 1, "imgsz": 64, "batch": 6, "nbs": 6, "plots": False, "amp": False}
    model.train(data=folder / "data.yaml", project=folder / "runs", device="cpu", pretrained=False, **settings)
    assert len(losses) == 4 and all(torch.isfinite(loss).all() and loss.sum() > 0 for loss in losses)
    return losses, np.concatenate([it.detach().flatten() for it in model.trainer.model.parameters()])


if __name__ == "__main__":
    try:
        main()
    finally:
        shutil.rmtree(HOME)
