"""Ordinary PyTorch loaders. None knows about Stoker."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader
from workloads import BATCH, MEAN, STD, THREADS

# A step on a GPU that could take 3,200 images a second.
STEP_SECONDS = 0.02


def _folder(folder: str, *steps: Any, batch: int = BATCH, workers: int = THREADS) -> Any:
    from torchvision import datasets, transforms

    dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
    return DataLoader(dataset, batch, shuffle=True, num_workers=workers)


def imagenet(folder: str, **options: int) -> Any:
    from torchvision import transforms as t

    return _folder(
        folder, t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(MEAN, STD), **options
    )


def imagenet_no_workers(folder: str) -> Any:
    return imagenet(folder, workers=0)


def large_photos(folder: str) -> Any:
    return imagenet(folder, batch=16)


def imagenet_v2(folder: str) -> Any:
    from torchvision.transforms import v2

    geometry = v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()
    return _folder(folder, *geometry, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD))


def simclr(folder: str) -> Any:
    """The paper's strengths and probabilities for ImageNet, for one view."""
    from torchvision import transforms as t

    return _folder(
        folder,
        t.RandomResizedCrop(224),
        t.RandomHorizontalFlip(),
        t.RandomApply([t.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
        t.RandomGrayscale(0.2),
        t.RandomApply([t.GaussianBlur(23)], p=0.5),
        t.ToTensor(),
        t.Normalize(MEAN, STD),
    )


def timm(folder: str) -> Any:
    """Without its prefetcher's normalization, which is done on the GPU."""
    from timm.data import create_dataset, create_loader  # type: ignore[attr-defined]

    dataset: Any = create_dataset("", folder)
    options: dict[str, Any] = {
        "auto_augment": "rand-m9-mstd0.5-inc1",
        "interpolation": "random",
        "persistent_workers": False,
    }
    loader: Any = create_loader(
        dataset, (3, 224, 224), BATCH, is_training=True, num_workers=THREADS, device=torch.device("cpu"), **options
    )
    return loader.loader


class _Training:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            batch[0].view(-1)[::1024].sum()  # Touches every page, as a copy to the GPU would.
            time.sleep(STEP_SECONDS)
            yield batch


def training(folder: str) -> Any:
    return _Training(imagenet(folder))
