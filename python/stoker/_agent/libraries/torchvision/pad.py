from typing import Any

from ...._native import Recipe
from ...lazy.image import snapshot
from ..declaration import Operator, calls, declare
from ..pillow.bindings import from_array, image_function
from ..pillow.pad import four_sides
from .bindings import ON_IMAGES


def _bind(img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> tuple[Any, ...] | None:
    # For a constant, stock calls `ImageOps.expand`.
    if padding_mode == "constant" or not (fill is None or type(fill) in (int, float, tuple, list)):
        return None
    return snapshot(padding), 0, padding_mode


def _step(recipe: Recipe, border: Any, _fill: Any, mode: Any) -> Recipe | None:
    sides = four_sides(border[0] if type(border) is tuple and len(border) == 1 else border)
    return recipe.then("pad", sides, mode, (0, 0, 0)) if all(type(side) is int for side in sides) else None


declare(
    Operator(
        "pad from the edges",
        takes="image",
        covers="torchvision's `pad`, in the modes edge, reflect and symmetric",
        refuses="Negative padding",
        native=["pad"],
        bindings=[image_function(ON_IMAGES, "pad", _bind, _step, from_array)],
        probe=calls(ON_IMAGES, "pad", ([2, 60], 0, "reflect"), (3, 0, "edge"), ([1, 2, 3, 50], 0, "symmetric")),
    )
)
