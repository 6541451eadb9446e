"""Clips of 16 frames, every fourth from a random start, decoded from H.264."""

import random
from typing import Any

import torch
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

from . import FRAMES, Counted, Mapped, files, shuffled


def torchcodec(folder: str) -> Counted:
    geometry = v2.RandomResizedCrop(224, (0.5, 1)), v2.RandomHorizontalFlip()
    steps = v2.Compose([*geometry, v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.45] * 3, [0.225] * 3)])

    def clip(path: str) -> Any:
        start = random.randrange(FRAMES - 64)
        return steps(VideoDecoder(path).get_frames_at(list(range(start, start + 64, 4))).data), start

    return shuffled(Mapped(files(folder, "video/*.mp4") * 2, clip), 4)
