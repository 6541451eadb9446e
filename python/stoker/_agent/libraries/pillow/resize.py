from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import filter_name, snapshot
from ..declaration import Operator, declare
from .bindings import core_method


def _bind(size: Any, resample: Any, box: Any) -> tuple[Any, ...]:
    return snapshot(size), resample, snapshot(box)


def _step(recipe: Recipe, size: Any, resample: Any, box: Any) -> Recipe | None:
    assert current.fetch is not None
    width, height = recipe.size
    down_first = current.fetch.variant("resize") == "by shape" and height - size[1] > max(0, 2 * (width - size[0]))
    return recipe.then("resize", size, filter_name(resample), box, down_first)


def _probe(image: Any) -> list[Any]:
    sizes = [(24, 24), (50, 9), (45, 21), (45, 22), (70, 37), (7, 60), (53, 20), (20, 38)]
    cases = [*((size, None) for size in sizes), ((20, 17), (3.5, 2, 41, 30.25))]
    return [image.resize(size, resample, box) for size, box in cases for resample in Image.Resampling]


declare(
    Operator(
        "resize",
        takes="image",
        covers="`Image.resize`, in every filter",
        refuses="",
        native=["resize"],
        bindings=[core_method("resize", _step, bind=_bind, moves=lambda _, resample, __: resample == 0)],
        probe=_probe,
        # Which of the two passes comes first.
        variants=("by shape", "across first"),
    )
)
