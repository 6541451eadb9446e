from ..declaration import Operator, declare
from .bindings import core_method

declare(
    Operator(
        "crop",
        takes="image",
        covers="`Image.crop`, also past the edges",
        refuses="A box that misses the image",
        native=["crop"],
        bindings=[core_method("crop", lambda recipe, box: recipe.then("crop", box), moves=lambda _: True)],
        probe=lambda image: [image.crop(box) for box in ((3, 4, 30, 31), (-2, 5, 60, 44))],
    )
)
