"""Trains a linear classifier with JAX, through a Python step: `python train_jax.py [IMAGE_FOLDER]`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from shapes import image_root
from stoker import data
from stoker.data import image


def add_noise(pixels: Any) -> Any:
    """Runs in a worker process, where NumPy is seeded for each sample."""
    return pixels + np.random.normal(0, 0.1, pixels.shape).astype(np.float32)


pipeline = (
    data.image_folder(image_root())
    .shuffle()
    .map(image.Decode(), on="image")
    .map(image.RandomResizedCrop(32), on="image")
    .map(image.ToTensor(channels_last=True), on="image")
    .map(image.Normalize(0.5, 0.25), on="image")
    .map(add_noise, on="image")
    .batch(32)
)
# With "drop", the last batch is not smaller, so the step is compiled once.
loader = pipeline.load(seed=0, framework="jax", remainder="drop")


def loss_of(weights: jax.Array, batch: dict[str, jax.Array]) -> jax.Array:
    scores = jax.nn.log_softmax(batch["image"].mean((1, 2)) @ weights)
    return -jnp.take_along_axis(scores, batch["label"][:, None], 1).mean()


step, weights = jax.jit(jax.value_and_grad(loss_of)), jnp.zeros((3, len(pipeline.classes)))
for epoch in range(4):
    total = 0.0
    for batch in loader:
        loss, gradient = step(weights, jax.device_put(batch, jax.devices()[0]))
        weights, total = weights - 0.2 * gradient, total + float(loss)
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

loader.explain()
