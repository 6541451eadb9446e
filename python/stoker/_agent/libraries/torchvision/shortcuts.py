"""Takes a stock transform straight to the recipe, past the two dozen calls that sort and check its arguments.

A shortcut takes the transform and a value. It gives the result, or None if it has done nothing and drawn nothing.
"""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image

from ...lazy.fetch import Fetch
from ...lazy.image import RecordedCore, image_of
from ...lazy.lookup_table import LookupTable, constant
from ...lazy.storage import LazyStorage, open_storage
from ...lazy.tensor_steps import record_call
from . import draws
from .bindings import V1
from .to_tensor import core_for_tensor

_NUMBERS = {int, float}
_MOST_CONVERSIONS = 64
_EXACT = (torch.uint8, torch.float32)
# What a run of conversions gives: its table, its class, and whether it is a view. None if it is not just a table.
_conversions: dict[Any, tuple[LookupTable, type, bool, Sequence[Any]] | None] = {}
_frozen_runs: dict[Any, Callable[[Any], Any]] = {}


def _core(value: Any) -> Any:
    core: Any = value._im if type(value) is Image.Image else None
    return core if type(core) is RecordedCore and core.mode in ("L", "RGB") and core.is_open() else None


def _size(value: Any) -> tuple[int, int] | None:
    if isinstance(value, Image.Image):
        return value.size
    storage = open_storage(value)
    return None if storage is None else storage.recipe.size


def _is_pair(values: Any) -> bool:
    return type(values) in (tuple, list) and len(values) == 2 and _NUMBERS.issuperset(map(type, values))


def resized_crop(transform: Any, value: Any, *, is_v2: bool) -> Any:
    size, scale, ratio = _size(value), transform.scale, transform.ratio
    if size is None or not _is_pair(scale) or not _is_pair(ratio) or min(ratio) <= 0:
        return None
    log_ratio = transform._log_ratio.tolist() if is_v2 else draws.logarithms(*ratio)
    top, left, height, width = draws.crop_box(size, scale, ratio, log_ratio)
    core, target, mode, v1 = _core(value), transform.size, transform.interpolation, sys.modules[V1]
    # v2 also takes a mode's name.
    resample = _filters().get(mode) if type(mode) is v1.InterpolationMode or (is_v2 and type(mode) is str) else None
    # Pillow has ways of its own with very long and very large images.
    is_usual = 0 < height < 50 * width and width * height <= (Image.MAX_IMAGE_PIXELS or 1 << 62)
    is_plain = transform.antialias is True and _is_pair(target) and type(target[0]) is type(target[1]) is int
    if core and resample is not None and is_usual and is_plain and min(target) > 0 and (height, width) != tuple(target):
        cropped = core.crop((left, top, left + width, top + height))
        return value._new(cropped.resize((target[1], target[0]), resample, (0, 0, width, height)))
    if is_v2:
        return transform.transform(value, {"top": top, "left": left, "height": height, "width": width})
    return v1.resized_crop(value, top, left, height, width, target, mode, antialias=transform.antialias)


@functools.cache
def _filters() -> dict[Any, int]:
    return {key: it for mode, it in sys.modules[V1].pil_modes_mapping.items() for key in (mode, mode.value)}


def flip(transform: Any, value: Any, *, method: Image.Transpose) -> Any:
    if type(value) is not Image.Image or type(transform.p) not in _NUMBERS:
        return None
    if not draws.happens(transform.p):
        return value
    core = _core(value)
    return value.transpose(method) if core is None else value._new(core.transpose(method))


def may_convert(value: Any) -> bool:
    return type(value) is Image.Image or open_storage(value) is not None


def convert(run: Sequence[Any], settings: list[Any], value: Any, fetch: Fetch) -> Any:
    """Transforms that make a tensor or change it pointwise."""
    try:
        key = (*map(type, run), *map(constant, settings))
    except TypeError:
        return None
    if type(value) is Image.Image:
        return _convert_image((value.mode, fetch.variant, torch.is_inference_mode_enabled(), key), run, value, fetch)
    storage = open_storage(value)
    # One table can't both change its input and make a new tensor.
    if storage is None or storage.table.dtype not in _EXACT or any(vars(it).get("inplace") for it in run):
        return None
    if key not in _frozen_runs:
        if len(_frozen_runs) >= _MOST_CONVERSIONS:
            _frozen_runs.clear()
        _frozen_runs[key] = functools.partial(_apply, run=copy.deepcopy(run))
    return record_call(_frozen_runs[key], [value], {})


def _convert_image(key: Any, run: Sequence[Any], image: Image.Image, fetch: Fetch) -> Any:
    """The first image shows what they do to any other."""
    known = _conversions.get(key)
    if image.mode not in ("L", "RGB") or (known is None and key in _conversions):
        return None
    core = core_for_tensor(image, fetch)
    if core is None or (pending := core.pending()) is None:
        return None
    if known is None:
        tensor = _apply(image_of(core), run)
        _remember(key, run, tensor, pending[0])
        return tensor
    table, kind, is_view, frozen = known
    storage = LazyStorage(pending[0], table, (), (pending[1], _replay, (frozen,)), core.origin, fetch)
    storage.note_step("Compose")
    tensor = storage.tensor(kind)
    storage.tensors[0] = (storage.tensors[0][0], is_view)
    return tensor


def _remember(key: Any, run: Sequence[Any], tensor: Any, recipe: Any) -> None:
    if len(_conversions) >= _MOST_CONVERSIONS:
        _conversions.clear()
    storage, _conversions[key] = open_storage(tensor), None
    if storage is not None and storage.recipe is recipe and not storage.patches and not storage.is_shared:
        is_view = next(is_view for reference, is_view in storage.tensors if reference() is tensor)
        _conversions[key] = storage.table, tensor._stoker_kind, is_view, copy.deepcopy(run)


def _apply(value: Any, run: Sequence[Any]) -> Any:
    for transform in run:
        value = transform(value)
    return value


def _replay(core: Any, run: Sequence[Any]) -> Any:
    return _apply(image_of(core), run).as_subclass(torch.Tensor)
