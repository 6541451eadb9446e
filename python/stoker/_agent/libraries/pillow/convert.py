from typing import Any

from ...._native import Recipe
from ...lazy.image import CHANNELS
from ..declaration import Operator, declare
from .bindings import core_method


def _step(recipe: Recipe, mode: str, dither: Any = 0) -> Recipe | None:
    return recipe.then("convert", CHANNELS[mode]) if isinstance(dither, int) else None


declare(
    Operator(
        "convert",
        takes="image",
        covers="`Image.convert` from L, RGB or RGBA to L or RGB",
        refuses="Other modes, a matrix",
        native=["convert"],
        bindings=[core_method("convert", _step)],
        probe=lambda image: [image.convert(mode) for mode in ("L", "RGB")],
    )
)
