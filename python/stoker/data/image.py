"""Image operators, with torchvision's names and arguments. They give its results on Pillow images.

An image is a uint8 array of `[height, width, channel]` from `Decode` until `ToTensor`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._plan.operator import Operator

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Decode",
    "DecodeMask",
    "GaussianBlur",
    "Grayscale",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ToDtype",
    "ToTensor",
    "TrivialAugmentWide",
]

_Pixels = int | Sequence[int]
_Numbers = float | Sequence[float]
_MAX_PIXELS = 2**27


class _Image(Operator):
    _deferred = True


@dataclass(frozen=True)
class Decode(_Image):
    """Decodes a file's bytes, by their contents, to "RGB" or "GRAY" as Pillow converts them."""

    mode: str = "RGB"
    apply_exif_orientation: bool = False
    max_pixels: int = _MAX_PIXELS


@dataclass(frozen=True)
class DecodeMask(Operator):
    """Decodes a gray or palette file to the `[height, width]` numbers that it stores."""

    max_pixels: int = _MAX_PIXELS


@dataclass(frozen=True)
class Resize(_Image):
    """Resizes the shorter side to `size`, or the image to `(height, width)`."""

    size: _Pixels
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool = True


@dataclass(frozen=True)
class CenterCrop(_Image):
    """Takes the middle, padded with black if the image is smaller."""

    size: _Pixels


@dataclass(frozen=True)
class Pad(_Image):
    """Adds a border: one width, `(sides, ends)` or `(left, top, right, bottom)`."""

    padding: _Pixels
    fill: _Numbers = 0
    padding_mode: str = "constant"


@dataclass(frozen=True)
class RandomCrop(_Image):
    """Takes a part of this size from anywhere."""

    size: _Pixels
    padding: _Pixels | None = None
    pad_if_needed: bool = False
    fill: _Numbers = 0
    padding_mode: str = "constant"


@dataclass(frozen=True)
class RandomResizedCrop(_Image):
    """Takes a part of random area and aspect ratio, and resizes it."""

    size: _Pixels
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class RandomHorizontalFlip(_Image):
    """Swaps left and right."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(_Image):
    """Swaps top and bottom."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomRotation(_Image):
    """Turns the image anticlockwise."""

    degrees: _Numbers
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: _Numbers = 0


@dataclass(frozen=True)
class RandomAffine(_Image):
    """Turns, moves, scales and shears."""

    degrees: _Numbers
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Numbers | None = None
    interpolation: Any = "nearest"
    fill: _Numbers = 0
    center: Sequence[float] | None = None


@dataclass(frozen=True)
class RandomZoomOut(_Image):
    """Puts the image somewhere on a larger canvas."""

    fill: _Numbers = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5


@dataclass(frozen=True)
class RandomIoUCrop(_Image):
    """SSD's crop. Boxes whose centres it leaves out become zeros, for `SanitizeBoundingBoxes` to remove."""

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40


@dataclass(frozen=True)
class SanitizeBoundingBoxes(_Image):
    """Removes boxes that are too small or outside the image, with their labels and masks."""

    min_size: float = 1.0
    min_area: float = 1.0


@dataclass(frozen=True)
class ColorJitter(_Image):
    """Changes each of these that is given, in a random order."""

    brightness: _Numbers | None = None
    contrast: _Numbers | None = None
    saturation: _Numbers | None = None
    hue: _Numbers | None = None


@dataclass(frozen=True)
class RandomPhotometricDistort(_Image):
    """SSD's changes of colour and of the order of the channels, each with probability `p`."""

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5


@dataclass(frozen=True)
class Grayscale(_Image):
    """Makes the image gray."""

    num_output_channels: int = 1


@dataclass(frozen=True)
class RandomGrayscale(_Image):
    """Makes the image gray, and keeps its channels."""

    p: float = 0.1


@dataclass(frozen=True)
class GaussianBlur(_Image):
    """Blurs with a sigma from this range."""

    kernel_size: _Pixels
    sigma: _Numbers = (0.1, 2.0)


@dataclass(frozen=True)
class RandomInvert(_Image):
    """Makes a negative."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize(_Image):
    """Keeps the top `bits` of each value."""

    bits: int
    p: float = 0.5


@dataclass(frozen=True)
class RandomSolarize(_Image):
    """Inverts the values from `threshold` up."""

    threshold: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness(_Image):
    """Blurs for a factor below 1, and sharpens above it."""

    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast(_Image):
    """Stretches each channel to the full range."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize(_Image):
    """Flattens each channel's histogram."""

    p: float = 0.5


@dataclass(frozen=True)
class RandAugment(_Image):
    """Makes `num_ops` random changes of one magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: _Numbers | None = None


@dataclass(frozen=True)
class TrivialAugmentWide(_Image):
    """Makes one random change, of a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: _Numbers | None = None


@dataclass(frozen=True)
class AutoAugment(_Image):
    """Follows the policy that was learned on "imagenet", "cifar10" or "svhn"."""

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: _Numbers | None = None


@dataclass(frozen=True)
class RandomApply(_Image):
    """Applies all of these operators, or none."""

    transforms: Sequence[Operator]
    p: float = 0.5


@dataclass(frozen=True)
class ToTensor(_Image):
    """Gives float32 from 0 to 1. Channels come first, as torch wants, or last, as Keras and JAX do."""

    channels_last: bool = False


@dataclass(frozen=True)
class PILToTensor(_Image):
    """Gives uint8 with the channels first."""


@dataclass(frozen=True)
class ToDtype(_Image):
    """Gives "float32" or "float16". With `scale`, uint8 values go from 0 to 1."""

    dtype: Any
    scale: bool = False


@dataclass(frozen=True)
class Normalize(_Image):
    """Subtracts each channel's mean, and divides by its standard deviation."""

    mean: _Numbers
    std: _Numbers


@dataclass(frozen=True)
class RandomErasing(_Image):
    """Fills a rectangle with a value, one for each channel, or "random" noise."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: _Numbers | str = 0.0
