"""Hugging Face's image processors, with their default settings, in a `collate_fn`."""

from typing import Any

import torch
import transformers
from torchvision import datasets

from . import Counted, shuffled


def vit(folder: str) -> Counted:
    processor = transformers.ViTImageProcessor()

    def collate(samples: list[Any]) -> Any:
        inputs = processor([image for image, _ in samples], return_tensors="pt")
        return {**inputs, "labels": torch.tensor([label for _, label in samples])}

    return shuffled(datasets.ImageFolder(f"{folder}/cls"), 32, collate_fn=collate)


class _Coco(datasets.CocoDetection):  # type: ignore[misc]
    def __getitem__(self, index: int) -> Any:
        image, annotations = super().__getitem__(index)
        return image, {"image_id": self.ids[index], "annotations": annotations}


def detr(folder: str) -> Counted:
    processor = transformers.DetrImageProcessor()

    def collate(samples: list[Any]) -> Any:
        images, annotations = map(list, zip(*samples, strict=True))
        return processor(images=images, annotations=annotations, return_tensors="pt")

    return shuffled(_Coco(f"{folder}/coco/images", f"{folder}/coco/instances.json"), 4, most=64, collate_fn=collate)
