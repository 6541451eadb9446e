from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.image import filter_name, snapshot
from ..declaration import Operator, declare
from .bindings import fill_color, image_function, with_info


def _bind(
    image: Any, size: Any, method: Any, data: Any = None, resample: Any = 0, fill: Any = 1, fillcolor: Any = None
) -> tuple[Any, ...] | None:
    # Stock copies `info` before it loads the image, and loading a WebP file adds to it.
    is_unloaded_webp = image._im is None and image.format == "WEBP"
    if method != Image.Transform.AFFINE or type(size) not in (tuple, list) or is_unloaded_webp:
        return None
    return snapshot(size), method, snapshot(data), resample, fill, fillcolor


def _step(recipe: Recipe, size: Any, _method: Any, matrix: Any, resample: Any, _fill: Any, color: Any) -> Recipe | None:
    fill = fill_color(recipe.channels, 0 if color is None else color)
    return recipe.then("affine", size, matrix, filter_name(resample), fill)


def _probe(image: Any) -> list[Any]:
    return [
        image.transform((47, 41), Image.Transform.AFFINE, matrix, Image.Resampling(resample), fillcolor=fill)
        for matrix in ((0.9, 0.3, -2.5, -0.2, 1.1, 4), (1, 0, 7.3, 0, 1, -2), (1, 0.25, 0, 0, 1, 0))
        for resample, fill in ((0, None), (2, 77), (3, (9, 99, 199)[: len(image.mode)]))
    ]


declare(
    Operator(
        "affine",
        takes="image",
        covers="`Image.rotate`, affine `Image.transform`",
        refuses="Perspective, quad and mesh transforms",
        native=["affine"],
        bindings=[image_function("PIL.Image", "Image.transform", _bind, _step, with_info)],
        probe=_probe,
    )
)
