"""Trains a small classifier with PyTorch: `python train_torch.py [IMAGE_FOLDER]`."""

import torch
from shapes import image_root
from stoker import data
from stoker.data import image
from torch import nn

pipeline = (
    data.image_folder(image_root())
    .shuffle()
    .map(image.Decode(), on="image")
    .map(image.RandomResizedCrop(32), on="image")
    .map(image.RandomHorizontalFlip(), on="image")
    .map(image.ToTensor(), on="image")
    .map(image.Normalize(0.5, 0.25), on="image")
    .batch(32)
)
loader = pipeline.load(seed=0, framework="torch")

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, len(pipeline.classes))
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)

for epoch in range(4):
    total = 0.0
    for batch in loader:
        loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

loader.explain()
