from typing import Any

from ...._native import Recipe
from ..declaration import Operator, calls, declare
from ..pillow.bindings import image_function
from .bindings import ON_IMAGES


def _bind(img: Any, num_output_channels: Any) -> tuple[Any, ...] | None:
    # For one channel, stock only calls `convert`.
    return (3,) if num_output_channels == 3 else None


def _step(recipe: Recipe, channels: int) -> Recipe | None:
    gray = recipe.then("convert", 1)
    return gray and gray.then("convert", channels)


declare(
    Operator(
        "grayscale",
        takes="image",
        covers="torchvision's `rgb_to_grayscale`",
        refuses="",
        native=["convert"],
        bindings=[image_function(ON_IMAGES, "to_grayscale", _bind, _step)],
        probe=calls(ON_IMAGES, "to_grayscale", (3,)),
    )
)
