"""v2's flips and bilinear resizes of image tensors."""

import sys
from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.lookup_table import SIDE, LookupTable
from ...patching import Function
from ..declaration import Binding, Operator, declare
from .bindings import V2, NewTensor, geometry_kernel


def _flip(name: str, method: int) -> Binding:
    return geometry_kernel(name, lambda stock, recipe, _: NewTensor(recipe.then("transpose", method), *[stock] * 3))


def resizes(filter_: str) -> list[Binding]:
    """Binds the antialiased resizes of bytes in one filter, which is named as in `InterpolationMode`."""

    def takes(table: LookupTable, interpolation: Any, antialias: Any) -> bool:
        mode = sys.modules[V2]._geometry._check_interpolation(interpolation)
        return mode.name == filter_ and antialias is True and table.is_identity

    def resized(recipe: Recipe, top: Any, left: Any, height: Any, width: Any, size: Any) -> Recipe | None:
        (full_width, full_height), (new_height, new_width) = recipe.size, size
        if any(type(it) is not int for it in (top, left, height, width, new_height, new_width)):
            return None
        is_inside = 0 <= top < top + height - 1 < full_height and 0 <= left < left + width - 1 < full_width
        if not is_inside or (new_height, new_width) == (height, width):
            return None
        cropped = recipe.then("crop", (left, top, left + width, top + height))
        return cropped and cropped.then("torch_resize", (new_width, new_height), filter_)

    def resize(
        stock: Function,
        recipe: Recipe,
        table: LookupTable,
        size: Any,
        interpolation: Any = 2,
        max_size: Any = None,
        antialias: Any = True,
    ) -> NewTensor | None:
        if not takes(table, interpolation, antialias):
            return None
        width, height = recipe.size
        size = list(sys.modules[V2]._geometry._compute_resized_output_size((height, width), size, max_size))
        return NewTensor(
            resized(recipe, 0, 0, height, width, size),
            lambda real: stock(real, size, interpolation),
            (stock, filter_),
            lambda sample: stock(sample[:, 1:].as_subclass(type(sample)), [SIDE, SIDE], interpolation),
        )

    def resized_crop(
        stock: Function,
        recipe: Recipe,
        table: LookupTable,
        top: Any,
        left: Any,
        height: Any,
        width: Any,
        size: Any,
        interpolation: Any = 2,
        antialias: Any = True,
    ) -> NewTensor | None:
        if not takes(table, interpolation, antialias):
            return None
        # torch keeps channels last only where the crop is of whole rows.
        size, columns = list(size), SIDE if width == recipe.size[0] else SIDE - 1
        return NewTensor(
            resized(recipe, top, left, height, width, size),
            lambda real: stock(real, top, left, height, width, size, interpolation),
            (stock, filter_, columns),
            lambda sample: stock(sample, 0, 0, SIDE - 1, columns, [SIDE, SIDE], interpolation),
        )

    return [geometry_kernel("resize", resize), geometry_kernel("resized_crop", resized_crop)]


def _probe(image: Any) -> list[Any]:
    v2, results = sys.modules[V2], []
    for tensor in (v2.to_image(image), v2.pil_to_tensor(image)):
        results += [v2.horizontal_flip(tensor), v2.vertical_flip(tensor), v2.resize(tensor, [21])]
        boxes = (3, 4, 30, 41, [24, 24]), (2, 0, 31, 53, [9, 70]), (0, 5, 38, 11, [60, 11]), (0, 0, 38, 53, [38, 4])
        results += [v2.horizontal_flip(v2.resized_crop(tensor, *box)) for box in boxes]
    return results


declare(
    Operator(
        "tensor geometry",
        takes="tensor",
        covers="v2's flips, and its bilinear `Resize` and `RandomResizedCrop`",
        refuses="Resizes of other than `uint8`, or without antialiasing",
        native=["transpose", "crop", "torch_resize"],
        bindings=[
            _flip("horizontal_flip", Image.Transpose.FLIP_LEFT_RIGHT),
            _flip("vertical_flip", Image.Transpose.FLIP_TOP_BOTTOM),
            *resizes("BILINEAR"),
        ],
        probe=_probe,
    )
)
