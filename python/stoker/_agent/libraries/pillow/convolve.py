import sys
from typing import Any

from ...._native import Recipe
from ...lazy.image import snapshot
from ..declaration import Operator, declare
from .bindings import core_method


def _bind(size: Any, divisor: Any, offset: Any, weights: Any) -> tuple[Any, ...]:
    return snapshot(size), divisor, offset, snapshot(weights)


def _step(recipe: Recipe, size: Any, divisor: Any, offset: Any, weights: Any) -> Recipe | None:
    return recipe.then("convolve", weights, divisor, offset) if size == (3, 3) else None


def _probe(image: Any) -> list[Any]:
    filters = sys.modules["PIL.ImageFilter"]
    return [image.filter(it) for it in (filters.SMOOTH, filters.EMBOSS, filters.Kernel((3, 3), range(-2, 7)))]


declare(
    Operator(
        "filter",
        takes="image",
        covers="`ImageFilter`'s 3×3 kernels",  # noqa: RUF001
        refuses="Larger kernels, rank filters, your own classes",
        native=["convolve"],
        bindings=[core_method("filter", _step, bind=_bind)],
        needs=["PIL.ImageFilter"],
        probe=_probe,
    )
)
