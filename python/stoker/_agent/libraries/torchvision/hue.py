from typing import Any

from ...._native import Recipe
from ..declaration import Operator, calls, declare
from ..pillow.bindings import image_function
from .bindings import ON_IMAGES


def _bind(img: Any, hue_factor: Any) -> tuple[Any, ...] | None:
    is_valid = isinstance(hue_factor, float | int) and -0.5 <= hue_factor <= 0.5
    return (hue_factor,) if is_valid and img.mode == "RGB" else None


def _step(recipe: Recipe, hue_factor: float) -> Recipe | None:
    return recipe.then("hue", int(hue_factor * 255) % 256)


declare(
    Operator(
        "hue",
        takes="image",
        covers="torchvision's `adjust_hue`",
        refuses="",
        native=["hue"],
        bindings=[image_function(ON_IMAGES, "adjust_hue", _bind, _step)],
        probe=calls(ON_IMAGES, "adjust_hue", (0.0,), (0.13,), (-0.41,), (0.5,)),
        modes=["RGB"],
    )
)
