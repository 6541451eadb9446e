import sys
from typing import Any

from PIL import Image

from ..declaration import Operator, declare
from .bindings import V2
from .tensor_geometry import resizes


def _probe(image: Any) -> list[Any]:
    v2, results = sys.modules[V2], []
    for tensor in (v2.to_image(image), v2.pil_to_tensor(image)):
        boxes = (3, 4, 30, 41, [24, 24]), (2, 0, 31, 53, [9, 70]), (0, 5, 38, 11, [60, 11]), (0, 0, 38, 53, [38, 4])
        crops = [v2.resized_crop(tensor, *box, Image.Resampling.BICUBIC) for box in boxes]
        results += [*crops, v2.resize(crops[0], [31], Image.Resampling.BICUBIC)]
    return results


declare(
    Operator(
        "bicubic resize",
        takes="tensor",
        covers="v2's bicubic `Resize` and `RandomResizedCrop`",
        refuses="Other than `uint8`, no antialiasing, and the rare sizes at which builds of torch round differently",
        native=["crop", "torch_resize"],
        bindings=resizes("BICUBIC"),
        probe=_probe,
    )
)
