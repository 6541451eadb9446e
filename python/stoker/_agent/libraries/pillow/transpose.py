from PIL import Image

from ..declaration import Operator, declare
from .bindings import core_method

declare(
    Operator(
        "flip",
        takes="image",
        covers="`Image.transpose`",
        refuses="",
        native=["transpose"],
        bindings=[
            core_method("transpose", lambda recipe, method: recipe.then("transpose", method), moves=lambda _: True)
        ],
        probe=lambda image: [image.transpose(method) for method in Image.Transpose],
    )
)
