"""Takes recordings from Pillow's images to arrays, and back. Pillow is imported only by a script that has images."""

from typing import Any

import numpy as np

from ...lazy.array import Array, RecordedArray
from ...lazy.fetch import current


def recorded_image(image: Any) -> RecordedArray | None:
    """`np.array` of an RGB image that has been loaded, if that can be recorded."""
    from PIL import Image

    from ...lazy.image import CORE, adopt, image_of
    from ..pillow.core import recorded_core

    fetch, core = current.fetch, recorded_core(image)
    if fetch is None or type(image).tobytes is not Image.Image.tobytes:
        return None
    if core is None and type(image._im) is CORE:
        core = adopt(image.im, fetch)
    if core is None or not core.is_open() or (pending := core.pending()) is None:
        return None
    return RecordedArray.of_recipe(pending[0], ((pending[1], image_of, ()), np.array, ()), core.origin)


def image_of_array(array: RecordedArray) -> Any:
    """`Image.fromarray` of a recipe of bytes."""
    from PIL import Image

    from ...lazy.image import RecordedCore, image_of

    def core_of(pixels: Array) -> Any:
        return Image.fromarray(np.ascontiguousarray(pixels)).im

    assert array.recipe is not None and current.fetch is not None
    return image_of(RecordedCore(array.recipe, (array.replay, core_of, ()), array.origin, current.fetch))
