"""Photos of 2 to 4 megapixels in a `datasets` folder, with the steps of diffusers' text-to-image training."""

from typing import Any

import datasets
import torch
from torchvision import transforms as t

from . import Counted, shuffled


def sd512(folder: str) -> Counted:
    geometry = t.Resize(512, t.InterpolationMode.LANCZOS), t.RandomCrop(512), t.RandomHorizontalFlip()
    steps = t.Compose([*geometry, t.ToTensor(), t.Normalize([0.5], [0.5])])

    def add_pixels(rows: dict[str, Any]) -> dict[str, Any]:
        return {**rows, "pixel_values": [steps(image.convert("RGB")) for image in rows["image"]]}

    def collate(rows: list[Any]) -> Any:
        pixels = torch.stack([row["pixel_values"] for row in rows])
        return {"pixel_values": pixels.to(memory_format=torch.contiguous_format).float()}

    table = datasets.load_dataset("imagefolder", data_files={"train": f"{folder}/large/images/**"}, split="train")
    return shuffled(table.with_transform(add_pixels), 4, collate_fn=collate)
