"""The self-check: a call of each kind of step and container."""

import sys
from typing import Any

import numpy as np


def probe(image: Any) -> list[Any]:
    """It uses no transform that warns, or that seeds OpenCV's generator."""
    library, array = sys.modules["albumentations"], np.asarray(image)
    always, fills = {"p": 1}, {"fill": 40, "fill_mask": 3, "p": 1}
    turns = [library.D4(**always), library.RandomRotate90(**always), library.Transpose(), library.HorizontalFlip()]
    colors = [library.HueSaturationValue(**always), library.ColorJitter(**always), library.ChannelShuffle(**always)]
    chains = [
        [library.RandomResizedCrop((40, 33)), library.SomeOf(turns, 3), library.VerticalFlip()],
        [library.RandomCrop(45, 45, pad_if_needed=True, **fills), library.LongestMaxSize(60), library.RandomScale()],
        [library.OneOf([library.Affine(rotate=(5, 30), **fills), library.Rotate(crop_border=True, **fills)], p=1)],
        [library.OneOrOther(library.Perspective(**fills), library.GridDistortion(**fills)), library.Resize(30, 41)],
        [library.CropAndPad((-3, 4, 5, -2), **fills), library.Sequential([library.PadIfNeeded(60, 60, **fills)])],
        [library.RandomOrder(colors, 3) if array.ndim == 3 else library.ToRGB(), library.CoarseDropout(**fills)],
        [library.RandomBrightnessContrast(), library.Normalize(), library.CoarseDropout(**fills)],
    ]
    results: list[Any] = []
    for chain in chains:
        compose = library.Compose(chain, seed=1)
        for _ in range(3):
            targets = compose(image=array, mask=np.atleast_3d(array)[..., 0].copy())
            results += [(key, it.tobytes(), it.shape, it.dtype.name) for key, it in targets.items()]
        results.append((compose.py_random.random(), compose.random_generator.random()))
    return results
