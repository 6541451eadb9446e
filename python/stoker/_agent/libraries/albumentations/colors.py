"""The transforms that change values."""

import functools
import sys
from collections.abc import Hashable

import numpy as np

from ...lazy.array import Array, RecordedArray
from ..opencv.hsv import from_hsv, to_hsv
from .steps import Call, records

_VALUES = np.arange(256, dtype=np.int16)
_RGB_TO_HSV, _HSV_TO_RGB = 41, 55
_MOST_REMEMBERED = 16

# What `Normalize` makes of every byte, by its constants.
_normalized: dict[Hashable, Array] = {}


@records("RandomBrightnessContrast", reads_pixels=lambda transform: not transform.brightness_by_max)
@records("RandomGamma", "RandomToneCurve", "InvertImg", "Solarize", "Posterize", "ChannelDropout", "ToFloat")
def _pointwise(image: RecordedArray, call: Call) -> RecordedArray | None:
    """The library itself makes the table. On floats, its vector code may round otherwise than its plain code."""
    return image.pointwise(call.stock) if image.dtype == np.uint8 else None


@records("Normalize")
def _normalize(image: RecordedArray, call: Call) -> RecordedArray | None:
    transform = call.transform
    if transform.normalization != "standard" or image.dtype != np.uint8:
        return None
    constants = np.asarray(transform.mean_np), np.asarray(transform.denominator)
    key = (image.shape[2:], *[(it.dtype, it.shape, it.tobytes()) for it in constants])
    if (values := _normalized.get(key)) is None:
        if len(_normalized) >= _MOST_REMEMBERED:
            _normalized.clear()
        values = _normalized[key] = call.stock(image.values())
    return image.look_up(values, call.stock)


@records("RGBShift", "AdditiveNoise")
def _add(image: RecordedArray, call: Call) -> RecordedArray | None:
    return _pointwise(image, call) if np.ndim(call.parameters["noise_map"]) <= 1 else None


@records("MultiplicativeNoise")
def _multiply(image: RecordedArray, call: Call) -> RecordedArray | None:
    return None if call.transform.elementwise else _pointwise(image, call)


@records("ChannelShuffle")
def _shuffle(image: RecordedArray, call: Call) -> RecordedArray:
    order = call.parameters["channels_shuffled"]
    return image if order is None else image.pick_channels(order)


@records("ToRGB")
def _to_rgb(image: RecordedArray, call: Call) -> RecordedArray | None:
    is_known = image.channels == 1 and call.transform.num_output_channels == 3 and min(image.shape[:2]) > 1
    return image.with_channel_axis().pick_channels([0, 0, 0]) if is_known else None


def _look_up(tables: Array, array: Array) -> Array:
    return sys.modules["cv2"].LUT(array, tables)  # type: ignore[no-any-return]


def _shifted(image: RecordedArray, hue: float, saturation: float, value: float) -> RecordedArray:
    tables = np.empty((1, 256, 3), np.uint8)
    tables[0, :, 0] = (_VALUES + hue) % 180 if hue else _VALUES
    tables[0, :, 1:] = np.minimum(np.maximum(_VALUES[:, None] + (int(saturation), int(value)), 0), 255)
    # Gray stays gray.
    tables[0, 0, 1] = 0
    return from_hsv(to_hsv(image, _RGB_TO_HSV).pointwise(functools.partial(_look_up, tables)), _HSV_TO_RGB)


@records("HueSaturationValue")
def _hsv(image: RecordedArray, call: Call) -> RecordedArray | None:
    shifts = [call.parameters[name] for name in ("hue_shift", "sat_shift", "val_shift")]
    if image.channels != 3 or image.dtype != np.uint8:
        return None
    return _shifted(image, *shifts) if any(shifts) else image


@records("ColorJitter")
def _jitter(image: RecordedArray, call: Call) -> RecordedArray | None:
    """Contrast needs the mean of the pixels, and saturation is as quick in OpenCV."""
    library = sys.modules["albumentations.augmentations.pixel.functional"]
    names = ("brightness", "contrast", "saturation", "hue")
    functions = [getattr(library, f"adjust_{name}_torchvision") for name in names]
    if image.channels != 3 or image.dtype != np.uint8 or list(call.transform.transforms) != functions:
        return None
    for index in call.parameters["order"]:
        name, factor = names[index], call.parameters[names[index]]
        if factor == (0 if name == "hue" else 1):
            continue
        if name == "hue":
            image = _shifted(image, 180 * factor, 0, 0)
        elif name == "brightness":
            image = image.pointwise(functools.partial(functions[index], factor=factor))
        else:
            image = image.by_stock(functions[index], factor)
    return image


@records("CoarseDropout", "Erasing", "GridDropout", "XYMasking")
def _drop(image: RecordedArray, call: Call) -> RecordedArray | None:
    holes, fill = call.parameters["holes"], call.fill
    if holes.size == 0 or (call.is_mask and fill is None):
        return image
    is_known = type(fill) in (int, float) or (type(fill) is tuple and (len(fill),) == image.shape[2:])
    return image.fill(holes.tolist(), np.array(fill, image.dtype)) if is_known and holes.dtype.kind == "i" else None
