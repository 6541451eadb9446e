"""torchvision's v2 transforms, in the orders of its tutorials and references."""

from typing import Any

import torch
from torchvision import datasets, io, tv_tensors
from torchvision.transforms import v2
from workloads import MEAN, STD

from . import Counted, shuffled

_TO_FLOAT = v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)


def _crop(**options: Any) -> tuple[Any, ...]:
    return v2.RandomResizedCrop(224, **options), v2.RandomHorizontalFlip()


def _classes(folder: str, *steps: Any, **options: Any) -> Counted:
    return shuffled(datasets.ImageFolder(f"{folder}/cls", v2.Compose(steps), **options), 32)


def _decode(path: str) -> Any:
    return io.decode_image(path, mode="RGB")


def imagenet(folder: str) -> Counted:
    return _classes(folder, *_crop(), v2.ToImage(), *_TO_FLOAT)


def decode_eval(folder: str) -> Counted:
    return _classes(folder, v2.Resize(256), v2.CenterCrop(224), *_TO_FLOAT, loader=_decode)


def decode_aug(folder: str) -> Counted:
    crop = _crop(interpolation=v2.InterpolationMode.BICUBIC)
    return _classes(folder, *crop, v2.TrivialAugmentWide(), *_TO_FLOAT, v2.RandomErasing(0.1), loader=_decode)


def torchcodec(folder: str) -> Counted:
    from torchcodec.decoders import decode_image

    return _classes(folder, *_crop(), *_TO_FLOAT, loader=lambda path: decode_image(path, mode="RGB"))


def detect(folder: str) -> Counted:
    zoom = v2.RandomZoomOut(fill={tv_tensors.Image: (123, 117, 104), "others": 0})
    geometry = zoom, v2.RandomIoUCrop(), v2.RandomHorizontalFlip(p=1), v2.SanitizeBoundingBoxes()
    steps = v2.Compose([v2.ToImage(), v2.RandomPhotometricDistort(p=1), *geometry, _TO_FLOAT[0]])
    coco = datasets.CocoDetection(f"{folder}/coco/images", f"{folder}/coco/instances.json", transforms=steps)
    dataset = datasets.wrap_dataset_for_transforms_v2(coco, target_keys=["boxes", "labels", "masks"])
    return shuffled(dataset, 2, most=64, collate_fn=lambda samples: tuple(zip(*samples, strict=True)))


def segment(folder: str) -> Counted:
    crop = v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0})
    types = v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, scale=True)
    geometry = v2.RandomResize(260, 1040), v2.RandomHorizontalFlip(), crop
    steps = v2.Compose([*geometry, v2.ToImage(), types, _TO_FLOAT[1], v2.ToPureTensor()])
    voc = datasets.VOCSegmentation(f"{folder}/voc", transforms=steps)
    return shuffled(datasets.wrap_dataset_for_transforms_v2(voc), 8)
