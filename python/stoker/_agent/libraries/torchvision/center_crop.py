import sys
from typing import Any

from ...._native import Recipe
from ...lazy.lookup_table import LookupTable
from ...patching import Function
from ..declaration import Operator, declare
from .bindings import V1, V2, Slice, geometry_function, geometry_kernel


def _bind(_stock: Function, recipe: Recipe, _table: LookupTable, output_size: Any) -> Slice | None:
    sides = list(output_size) if type(output_size) in (tuple, list) else [output_size]
    if len(sides) not in (1, 2) or any(type(side) is not int for side in sides):
        return None
    height, width, (full_width, full_height) = sides[0], sides[-1], recipe.size
    if height > full_height or width > full_width:
        return None
    top, left = round((full_height - height) / 2), round((full_width - width) / 2)
    return Slice(recipe.then("center_crop", (width, height)), top, left)


def _probe(image: Any) -> list[Any]:
    v1, v2 = sys.modules[V1], sys.modules.get(V2)
    cases = [(v1, v1.to_tensor), (v1, v1.pil_to_tensor), *([(v2, v2.to_image)] if v2 else [])]
    sizes = [21], [20, 24], [23, image.width], [image.height, 8], [image.height, image.width]
    crops = [module.center_crop(convert(image), size) for module, convert in cases for size in sizes]
    # A view is computed from its base, and only a further step from the cropped recipe.
    return [it for crop in crops for it in (crop, crop.double())]


declare(
    Operator(
        "center crop",
        takes="tensor",
        covers="`CenterCrop`",
        refuses="A size larger than the image, a crop of a crop, and later steps in place",
        native=["center_crop"],
        bindings=[geometry_function("center_crop", _bind), geometry_kernel("center_crop", _bind)],
        probe=_probe,
    )
)
