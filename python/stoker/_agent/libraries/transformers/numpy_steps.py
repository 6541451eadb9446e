"""The functions of `image_transforms` that the Pil back end is made of, on a proxy. Its crops and pads need no hook,
since a proxy records NumPy's own."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...lazy.array import Array
from ...lazy.array_proxy import ArrayProxy, call_on_arrays
from ...lazy.fetch import current
from ...lazy.lookup_table import constant
from ...patching import Function
from ..declaration import Binding, hook
from .pillow_images import image_of_array, recorded_image

_TRANSFORMS = "transformers.image_transforms"


def _binding(name: str, record: Callable[..., ArrayProxy | None]) -> Binding:
    """`record` takes the stock function and then its arguments. It gives None, or raises TypeError, to refuse them."""

    def make_hook(stock: Function) -> Function:
        def recording(*arguments: Any, **keywords: Any) -> Any:
            image = arguments[0] if arguments else keywords.get("image")
            if type(image) is not ArrayProxy:
                return stock(*arguments, **keywords)
            try:
                is_known = current.fetch is not None and image.channels_first and min(image.shape) > 1
                result = record(stock, *arguments, **keywords) if is_known else None
            except TypeError:
                result = None
            return call_on_arrays(stock, arguments, keywords) if result is None else result

        return recording

    return hook(_TRANSFORMS, name, make_hook)


def _stays_first(image: ArrayProxy, data_format: Any, input_data_format: Any) -> bool:
    """Whether the library takes the channels to be first, with no warning, and leaves them there."""
    is_first = input_data_format == "channels_first" or (input_data_format is None and image.shape[2] != 3)
    return is_first and data_format in (None, "channels_first")


def _resize(
    _stock: Function,
    image: ArrayProxy,
    size: Any,
    resample: Any = None,
    reducing_gap: Any = None,
    data_format: Any = None,
    *,
    input_data_format: Any = None,
) -> ArrayProxy | None:
    if not _stays_first(image, data_format, input_data_format) or image.dtype != np.uint8:
        return None
    if type(size) not in (tuple, list) or len(size) != 2 or (pixels := image.snapshot()) is None or pixels.patches:
        return None
    resample = 2 if resample is None else resample
    resized = image_of_array(pixels).resize((size[1], size[0]), resample=resample, reducing_gap=reducing_gap)
    recorded = recorded_image(resized)
    result = ArrayProxy.over(np.array(resized), image.site) if recorded is None else ArrayProxy.of(recorded)
    return result.transpose(2, 0, 1)  # type: ignore[no-any-return]


def _on_pixels(stock: Function, arguments: tuple[Any, ...], is_planar: bool, pixels: Array) -> Array:
    """Calls `stock` with the channels first, in planes or as a view of pixels."""
    planes = np.ascontiguousarray(pixels).transpose(2, 0, 1)
    result: Array = stock(planes.copy() if is_planar else planes, *arguments, input_data_format="channels_first")
    return result.transpose(1, 2, 0)


# By the call, and by what the bytes stood for before it: its table, if it can be recorded, and a copy of the call.
_tables: dict[tuple[Any, ...], tuple[Array | None, Callable[[Array], Array]]] = {}


def _pointwise(stock: Function, image: ArrayProxy, *arguments: Any) -> ArrayProxy | None:
    is_planar, key = image.is_planar(), tuple(map(constant, arguments))
    if is_planar is None or (pixels := image.snapshot()) is None:
        return None
    key = (stock, key, is_planar, pixels.table)
    if (known := _tables.get(key)) is None:
        if len(_tables) > 64:
            _tables.clear()
        function = functools.partial(_on_pixels, stock, copy.deepcopy(arguments), is_planar)
        known = _tables[key] = _table(function, pixels.values(), is_planar), function
    if known[0] is None:
        return None
    result = ArrayProxy.of(pixels.look_up(known[0], known[1]), is_planar=is_planar)
    return result if is_planar else result.transpose(2, 0, 1)


def _table(function: Callable[[Array], Array], values: Array, is_planar: bool) -> Array | None:
    """None if the stock call has something to say, or changes the layout."""
    try:
        with np.errstate(all="raise"):
            result = function(values)
    except (ArithmeticError, ValueError):
        return None
    return result if (result.transpose(2, 0, 1) if is_planar else result).flags.c_contiguous else None


def _rescale(
    stock: Function, image: ArrayProxy, scale: Any, data_format: Any = None, *, input_data_format: Any = None
) -> ArrayProxy | None:
    is_known = _stays_first(image, data_format, input_data_format) and isinstance(scale, float | int)
    return _pointwise(stock, image, scale) if is_known else None


def _normalize(
    stock: Function, image: ArrayProxy, mean: Any, std: Any, data_format: Any = None, input_data_format: Any = None
) -> ArrayProxy | None:
    return _pointwise(stock, image, mean, std) if _stays_first(image, data_format, input_data_format) else None


BINDINGS = [_binding("resize", _resize), _binding("rescale", _rescale), _binding("normalize", _normalize)]
