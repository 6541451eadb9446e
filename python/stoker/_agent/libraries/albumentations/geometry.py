"""The transforms that move pixels."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...lazy.array import RecordedArray
from ..opencv.border import make_border
from ..opencv.resize import resize
from ..opencv.warp import remap, warp
from .steps import Call, records

# Whether each symmetry of a square swaps, mirrors and flips. The first four are the quarter turns.
_SYMMETRIES = {"e": "", "r90": "sf", "r180": "mf", "r270": "sm", "v": "f", "hvt": "smf", "h": "m", "t": "s"}
_SIDES = ("pad_top", "pad_bottom", "pad_left", "pad_right")


def _turned(image: RecordedArray, symmetry: str) -> RecordedArray:
    steps = _SYMMETRIES[symmetry]
    return image.turn(swaps="s" in steps, mirrors="m" in steps, flips="f" in steps)


records("NoOp")(lambda image, _: image)
records("HorizontalFlip")(lambda image, _: _turned(image, "h"))
records("VerticalFlip")(lambda image, _: _turned(image, "v"))
records("Transpose")(lambda image, _: _turned(image, "t"))
records("D4", "SquareSymmetry")(lambda image, call: _turned(image, call.parameters["group_element"]))
records("RandomRotate90")(lambda image, call: _turned(image, list(_SYMMETRIES)[call.parameters["factor"] % 4]))


def _like(result: RecordedArray, image: RecordedArray) -> RecordedArray:
    """OpenCV drops the axis of a single channel, and Albumentations puts it back."""
    return result.with_channel_axis() if image.ndim == 3 else result


def _cropped(image: RecordedArray, corners: Sequence[Any]) -> RecordedArray | None:
    left, top, right, bottom = map(operator.index, corners)
    is_inside = 0 <= left < right <= image.shape[1] and 0 <= top < bottom <= image.shape[0]
    return image.crop(slice(top, bottom), slice(left, right)) if is_inside else None


def _resized(image: RecordedArray | None, call: Call, height: int, width: int) -> RecordedArray | None:
    if image is None or getattr(call.transform, "area_for_downscale", None) is not None:
        return None
    if (height, width) == image.shape[:2]:
        # Whether the result is the array itself or a copy is the library's to say.
        return image if image.real is None else None
    return _like(resize(image, (width, height), call.interpolation), image)


def _for_each_channel(value: Any, image: RecordedArray) -> Any:
    return (value,) * image.channels if isinstance(value, float) else value


def _padded(image: RecordedArray, call: Call, sides: Sequence[int], value: Any) -> RecordedArray:
    top, bottom, left, right = sides
    border = call.transform.border_mode
    return _like(make_border(image, (top, bottom, left, right), border, _for_each_channel(value, image)), image)


@records("Pad", "PadIfNeeded")
def _pad(image: RecordedArray, call: Call) -> RecordedArray:
    return _padded(image, call, [call.parameters[side] for side in _SIDES], call.fill)


@records("CropNonEmptyMaskIfExists", reads_pixels=lambda _: True)
@records("RandomCrop", "CenterCrop", "Crop", "RandomCropFromBorders", "BBoxSafeRandomCrop", "AtLeastOneBBoxRandomCrop")
def _crop(image: RecordedArray, call: Call) -> RecordedArray | None:
    if (padding := call.parameters.get("pad_params")) is not None:
        image = _padded(image, call, [padding[side] for side in _SIDES], call.fill)
    return _cropped(image, call.parameters["crop_coords"])


@records("RandomResizedCrop", "RandomSizedCrop")
def _resized_crop(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _resized(_cropped(image, call.parameters["crop_coords"]), call, *call.transform.size)


@records("RandomSizedBBoxSafeCrop")
def _safe_crop(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _resized(_cropped(image, call.parameters["crop_coords"]), call, call.transform.height, call.transform.width)


@records("CropAndPad")
def _crop_and_pad(image: RecordedArray, call: Call) -> RecordedArray | None:
    corners, sides = call.parameters["crop_params"], call.parameters["pad_params"]
    result = _cropped(image, corners) if corners and any(corners) else image
    if result is not None and sides and any(sides):
        result = _padded(result, call, sides, call.parameters["fill_mask" if call.is_mask else "fill"])
    return _resized(result, call, *call.parameters["shape"][:2]) if call.transform.keep_size else result


@records("Resize")
def _resize(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _resized(image, call, call.transform.height, call.transform.width)


@records("LongestMaxSize", "SmallestMaxSize")
def _max_size(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _resized(image, call, *[max(1, round(side * call.parameters["scale"])) for side in image.shape[:2]])


@records("RandomScale")
def _scale(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _resized(image, call, *[int(side * call.parameters["scale"]) for side in image.shape[:2]])


def _affine(image: RecordedArray, call: Call, shape: Sequence[Any]) -> RecordedArray:
    matrix = call.parameters["matrix"]
    # The library's own test takes as long as the rest of this, and most matrices plainly shift.
    is_near = abs(matrix[0, 2]) < 0.01 and abs(matrix[1, 2]) < 0.01
    if is_near and sys.modules["albumentations.augmentations.geometric.functional"].is_identity_matrix(matrix):
        return image
    size, value = (round(shape[1]), round(shape[0])), _for_each_channel(call.fill, image)
    return _like(warp(image, matrix[:2], size, call.interpolation, call.transform.border_mode, value), image)


records("Affine", "ShiftScaleRotate", "SafeRotate")(lambda it, call: _affine(it, call, call.parameters["output_shape"]))


@records("Rotate")
def _rotate(image: RecordedArray, call: Call) -> RecordedArray | None:
    result = _affine(image, call, call.parameters["shape"])
    corners = [call.parameters[name] for name in ("x_min", "y_min", "x_max", "y_max")]
    return _cropped(result, corners) if call.transform.crop_border else result


@records("Perspective")
def _perspective(image: RecordedArray, call: Call) -> RecordedArray:
    matrix, size = call.parameters["matrix"], (call.parameters["max_width"], call.parameters["max_height"])
    if call.transform.keep_size:
        (width, height), size = size, (image.shape[1], image.shape[0])
        matrix = np.dot(np.diag([size[0] / width, size[1] / height, 1]), matrix)
    return _like(warp(image, matrix, size, call.interpolation, call.transform.border_mode, call.fill), image)


@records("ElasticTransform", "GridDistortion", "OpticalDistortion", "PiecewiseAffine", "ThinPlateSpline")
def _distort(image: RecordedArray, call: Call) -> RecordedArray | None:
    maps = call.parameters["map_x"], call.parameters["map_y"]
    if not all(type(it) is np.ndarray and it.dtype == np.float32 for it in maps):
        return None
    return _like(remap(image, *maps, call.interpolation, call.transform.border_mode, call.fill), image)
