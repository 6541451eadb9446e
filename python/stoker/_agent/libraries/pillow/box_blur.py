import sys
from typing import Any

from ...lazy.image import snapshot
from ..declaration import Binding, Operator, declare
from .bindings import core_method


def _blur(method: str, native: str) -> Binding:
    return core_method(
        method, lambda recipe, radii: recipe.then(native, radii), bind=lambda it: (snapshot(it),), called_by="filter"
    )


def _probe(image: Any) -> list[Any]:
    filters = sys.modules["PIL.ImageFilter"]
    return [image.filter(it) for it in (filters.GaussianBlur(0.3), filters.GaussianBlur(2), filters.BoxBlur((1.5, 0)))]


declare(
    Operator(
        "box blur",
        takes="image",
        covers="`ImageFilter.BoxBlur`, `ImageFilter.GaussianBlur`",
        refuses="A radius over about 32",
        native=["box_blur", "triple_box_blur"],
        # Pillow's Gaussian blur is three box blurs.
        bindings=[_blur("box_blur", "box_blur"), _blur("gaussian_blur", "triple_box_blur")],
        needs=["PIL.ImageFilter"],
        probe=_probe,
    )
)
