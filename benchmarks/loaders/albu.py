"""OpenCV and Albumentations, with the steps that are usual in Kaggle's notebooks."""

from typing import Any

import albumentations as a
import cv2
from albumentations.pytorch import ToTensorV2

from . import Counted, files, shuffled

cv2.setNumThreads(0)


class _Photos:
    def __init__(self, paths: list[str], *steps: Any) -> None:
        self.paths, self.transform = paths, a.Compose([*steps, ToTensorV2()], seed=1)

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, index: int) -> Any:
        image: Any = cv2.imread(self.paths[index])
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    def __getitem__(self, index: int) -> Any:
        return self.transform(image=self.read(index))["image"], index % 5


class _MaskedPhotos(_Photos):
    def __getitem__(self, index: int) -> Any:
        path = "/masks/".join(self.paths[index].rsplit("/images/", 1)).removesuffix("jpg") + "png"
        sample = self.transform(image=self.read(index), mask=cv2.imread(path, cv2.IMREAD_GRAYSCALE))
        return sample["image"], sample["mask"].long()


def cls(folder: str) -> Counted:
    flips = a.Transpose(p=0.5), a.HorizontalFlip(p=0.5), a.VerticalFlip(p=0.5)
    geometry = a.RandomResizedCrop((384, 384)), *flips, a.ShiftScaleRotate(p=0.5)
    colour = a.HueSaturationValue(20, 30, 20, p=0.5), a.RandomBrightnessContrast(0.1, 0.1, p=0.5)
    return shuffled(
        _Photos(files(folder, "cls/*/*.jpg"), *geometry, *colour, a.Normalize(), a.CoarseDropout(p=0.5)), 16
    )


def seg(folder: str) -> Counted:
    geometry = a.Resize(512, 512), a.HorizontalFlip(p=0.5), a.ShiftScaleRotate(0.0625, 0.1, 15, p=0.5)
    distortion = a.OneOf([a.GridDistortion(5, 0.05, p=1), a.ElasticTransform(1, 50, p=1)], p=0.25)
    steps = *geometry, distortion, a.RandomBrightnessContrast(p=0.3), a.Normalize()
    return shuffled(_MaskedPhotos(files(folder, "coco/images/*.jpg"), *steps), 16)
