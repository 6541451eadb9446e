"""Under `stoker run`: batches are really page-locked, and reach a GPU intact while their memory is being reused."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

if not torch.cuda.is_available():
    sys.exit("error: torch finds no GPU")
assert "_stoker" in sys.modules, "run this with scripts/gpu-check"

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "noise").mkdir()
    for index in range(256):
        Image.fromarray(np.random.randint(0, 256, (300, 400, 3), np.uint8)).save(f"{folder}/noise/{index}.jpg")
    steps = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()])
    dataset = datasets.ImageFolder(folder, steps)
    expected = torch.stack([image for image, _ in dataset]).cuda()
    for workers in (0, 4):
        for pinned in (True, False):
            copies = []
            for images, _ in torch.utils.data.DataLoader(dataset, 8, num_workers=workers, pin_memory=pinned):
                assert images.is_pinned() == pinned
                copies.append(images.cuda(non_blocking=True))
            assert torch.cat(copies).equal(expected)
print("pinned memory: passed")
