"""Loaders with little to gain, on which the agent's own costs show. It runs as `measure.py` does, but a line on stdin
is the number of the loader that is to take an epoch."""

import io
import json
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from loaders import Mapped
from measure import cpu_seconds
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms as t
from torchvision.datasets import folder
from torchvision.transforms import v2

_HALVES = (0.5,) * 3, (0.2,) * 3
_TO_TENSOR = t.ToTensor()
_MNIST = t.Compose([_TO_TENSOR, t.Normalize((0.5,), (0.2,))])
_CIFAR = t.Compose([t.RandomCrop(32, padding=4), t.RandomHorizontalFlip(), _TO_TENSOR, t.Normalize(*_HALVES)])
_GEOMETRY = v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()
_CIFAR_V2 = v2.Compose([v2.ToImage(), *_GEOMETRY, v2.ToDtype(torch.float32, scale=True), v2.Normalize(*_HALVES)])


def _read_pixels(path: str) -> int:
    image = folder.pil_loader(path)
    return sum(image.getpixel((x, y))[0] for x in range(32) for y in range(32))


def _new_png(index: int) -> Any:
    file = io.BytesIO()
    Image.new("RGB", (256, 256), (index, random.randrange(256), random.randrange(256))).save(
        file, "PNG", compress_level=1
    )
    return _TO_TENSOR(Image.open(file).convert("RGB").resize((64, 64)))


def _with_noise(image: Any) -> Any:
    tensor = _CIFAR(image)
    return tensor + torch.randn_like(tensor)


def loaders(data: Path) -> dict[str, Any]:
    noise = np.random.default_rng(0)
    colour, large = (noise.integers(0, 256, shape, np.uint8) for shape in ((1024, 32, 32, 3), (8, 1024, 1024, 3)))
    gray, photos = colour[..., 0].copy(), sorted(map(str, data.glob("0/*.jpg")))[:64]
    tiny = {kind: sorted(map(str, data.with_name("tiny").glob(f"*.{kind}"))) * 4 for kind in ("jpg", "png", "bmp")}

    def each(items: Any, make: Callable[[Any], Any], batch: int, workers: int = 0) -> Any:
        return Mapped(items, make), batch, workers

    def arrays(items: Any, make: Callable[[Any], Any], batch: int, workers: int = 0) -> Any:
        return each(items, lambda it: make(Image.fromarray(it)), batch, workers)

    def files(paths: Sequence[str], make: Callable[[Any], Any], batch: int) -> Any:
        return each(paths, lambda it: make(folder.pil_loader(it)), batch)

    cases = {
        "Tensors, in batches of 1": (TensorDataset(torch.randn(4096, 8)), 1, 0),
        "Numbers, with no batches": (range(16384), None, 0),
        "Tensors, in batches of 1, with 2 workers": (TensorDataset(torch.randn(256, 8)), 1, 2),
        "Text, with 2 workers": each([f"line {it} of a corpus " * 8 for it in range(32768)], str.upper, 32, 2),
        "MNIST": arrays(gray, _MNIST, 64),
        "MNIST, in batches of 1": arrays(gray, _MNIST, 1),
        "MNIST, flattened": arrays(gray, lambda it: _TO_TENSOR(it).view(-1), 64),
        "CIFAR": arrays(colour, _CIFAR, 128),
        "CIFAR, in batches of 1": arrays(colour[:512], _CIFAR, 1),
        "CIFAR, in batches of 1, with 2 workers": arrays(colour[:256], _CIFAR, 1, 2),
        "CIFAR, with noise": arrays(colour, _with_noise, 128),
        "CIFAR, with a random gain": arrays(colour, lambda it: _TO_TENSOR(it) * random.random() + random.random(), 128),
        "CIFAR, with v2 on tensors": arrays(colour[:512], _CIFAR_V2, 128),
        "JPEGs of 32 pixels": files(tiny["jpg"], _CIFAR, 128),
        "JPEGs of 32 pixels, in batches of 1": files(tiny["jpg"], _CIFAR, 1),
        "PNGs of 32 pixels": files(tiny["png"], _CIFAR, 128),
        "BMPs of 32 pixels": files(tiny["bmp"], _CIFAR, 128),
        "JPEGs of 32 pixels, to NumPy": files(tiny["jpg"], np.array, 128),
        "A loop over `getpixel`": each(tiny["jpg"][:64], _read_pixels, 8),
        "Photos to NumPy": files(photos, lambda it: np.array(it)[:200, :200].copy(), 8),
        "PNGs that never repeat": each(range(64), _new_png, 32),
        "A small crop of a large tensor": arrays([*large] * 4, lambda it: t.PILToTensor()(it)[:, :64, :64].clone(), 8),
        "A small box of a large image": arrays(
            [*large] * 8, lambda it: np.array(it.resize((32, 32), box=(0, 0, 64, 64))), 8
        ),
    }
    return {name: DataLoader(dataset, batch, num_workers=workers) for name, (dataset, batch, workers) in cases.items()}


def main() -> None:
    torch.set_num_threads(1)
    by_name = loaders(Path(sys.argv[2]))
    print(json.dumps({"samples": len(by_name), "seconds": 0, "cpu_seconds": 0}), flush=True)
    for number in map(int, sys.stdin):
        name, loader = list(by_name.items())[number]
        cpu, start = cpu_seconds(), time.perf_counter()
        for _ in loader:
            pass
        times = {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu}
        print(json.dumps({"samples": len(loader.dataset), **times, "label": name}), flush=True)


if __name__ == "__main__":
    main()
