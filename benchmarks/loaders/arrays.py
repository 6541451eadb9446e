"""Satellite tiles of six 16-bit bands, which NumPy crops, flips and normalizes. Only the file format differs."""

import functools
import random
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
import torch

from . import Counted, files, shuffled

_MEAN, _STD = (np.full((6, 1, 1), value, np.float32) for value in (1900, 950))


class _Tiles:
    def __init__(self, folder: str, read: Callable[[int], Any]) -> None:
        self.count, self.read = len(files(folder, "arrays/*.npy")), read

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        top, left, step = random.randrange(33), random.randrange(33), random.choice([1, -1])
        tile = self.read(index)[:, top : top + 224, left : left + 224][..., ::step]
        return torch.from_numpy((tile.astype(np.float32) - _MEAN) / _STD)


def npy(folder: str) -> Counted:
    return shuffled(_Tiles(folder, lambda index: np.load(f"{folder}/arrays/{index:04}.npy")), 16)


def npz(folder: str) -> Counted:
    return shuffled(_Tiles(folder, lambda index: np.load(f"{folder}/arrays/{index:04}.npz")["x"]), 16)


def h5(folder: str) -> Counted:
    # Each worker opens the file for itself.
    file = functools.cache(lambda: h5py.File(f"{folder}/arrays/all.h5"))
    return shuffled(_Tiles(folder, lambda index: file()["x"][index]), 16)
