from collections.abc import Sequence

from ...._native import Recipe
from ...lazy.image import MODES
from ..declaration import Operator, declare
from .bindings import core_method


def _step(recipe: Recipe, table: Sequence[int], mode: str | None) -> Recipe | None:
    if mode not in (None, MODES[recipe.channels]):
        return None
    try:
        return recipe.then("table", bytes(table))
    except ValueError:
        fits = all(-(1 << 31) <= value < 1 << 31 for value in table)
        return recipe.then("table", bytes(min(max(value, 0), 255) for value in table)) if fits else None


declare(
    Operator(
        "table",
        takes="image",
        covers="`Image.point`",
        refuses="A change of mode",
        native=["table"],
        bindings=[core_method("point", _step)],
        probe=lambda image: [image.point(lambda value: 300 - 2 * value)],
    )
)
