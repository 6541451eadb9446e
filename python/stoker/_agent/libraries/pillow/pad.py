from typing import Any

from ...._native import Recipe
from ..declaration import Operator, calls, declare
from .bindings import fill_color, image_function


def four_sides(border: Any) -> tuple[int, ...]:
    """Left, top, right and bottom, from one, two or four numbers."""
    return (border,) * 4 if not isinstance(border, tuple) else border * 2 if len(border) == 2 else border


def _bind(image: Any, border: Any = 0, fill: Any = 0) -> tuple[Any, ...] | None:
    # Versions of Pillow differ in whether they keep it.
    return None if "transparency" in image.info else (border, fill)


def _step(recipe: Recipe, border: Any, fill: Any) -> Recipe | None:
    return recipe.then("pad", four_sides(border), "constant", fill_color(recipe.channels, fill))


declare(
    Operator(
        "pad",
        takes="image",
        covers="`ImageOps.expand`",
        refuses="A negative border",
        native=["pad"],
        bindings=[image_function("PIL.ImageOps", "expand", _bind, _step)],
        probe=calls("PIL.ImageOps", "expand", (3,), ((1, 2), 99), ((1, 2, 0, 4), 0x123456)),
    )
)
