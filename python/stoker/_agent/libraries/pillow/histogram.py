"""The functions of `ImageOps` that make a table from an image's histogram."""

import sys
from typing import Any

from ..declaration import Operator, declare
from .bindings import image_function, with_info


def _operator(name: str) -> Operator:
    def probe(image: Any) -> list[Any]:
        narrowed = image.point(lambda value: 40 + value * value // 400)
        return [getattr(sys.modules["PIL.ImageOps"], name)(narrowed)]

    return Operator(
        name,
        takes="image",
        covers=f"`ImageOps.{name}`",
        refuses="Any argument but the image",
        native=[name],
        bindings=[image_function("PIL.ImageOps", name, lambda _: (), lambda recipe: recipe.then(name), with_info)],
        probe=probe,
    )


declare(_operator("autocontrast"))
declare(_operator("equalize"))
