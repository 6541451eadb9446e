"""NumPy's `(first * a + second * b).astype(np.uint8)`, as MixUp writes it."""

from ...lazy.array import RecordedArray
from ...lazy.array_proxy import WEIGHTED_SUM, weighted_sum
from ..declaration import Operator, declare
from .arrays import on_arrays


def _steps(image: RecordedArray) -> list[RecordedArray]:
    others = image, image.turn(mirrors=True)
    return [weighted_sum(image, other, weight, 1 - weight) for other in others for weight in (0.0, 0.4731, 2 / 3)]


declare(
    Operator(
        WEIGHTED_SUM,
        takes="array",
        covers="NumPy's sum of two images, each times a float, as in MixUp",
        refuses="Weights that add up to more than 1",
        native=["weighted_sum"],
        bindings=[],
        probe=on_arrays(_steps),
        needs=["cv2"],
    )
)
