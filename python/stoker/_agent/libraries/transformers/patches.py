"""`patchify`, by which Qwen2-VL's processor and those like it turn an image into rows of patches."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...._native import Step
from ...lazy.array import RecordedArray
from ...lazy.array_proxy import ArrayProxy, call_on_arrays, real
from ...lazy.fetch import current, within
from ...lazy.lookup_table import SIDE, LookupTable
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage, open_storage
from ...lazy.tensor_plans import applied
from ...patching import Function
from ..declaration import Operator, declare
from .own_code import CODE, hook_method

_OPERATOR = "patches"
_SIZES = ("patch_size", "merge_size", "temporal_patch_size")
Sizes = tuple[int, int, int]


def _patches(image: Tensor, sizes: Sizes) -> Tensor:
    """What the native operator does. Each processor's own method is compared with this."""
    (side, block, frames), (channels, height, width) = sizes, image.shape[-3:]
    blocks = image.reshape(channels, height // side // block, block, side, width // side // block, block, side)
    rows = blocks.permute(1, 4, 2, 5, 0, 3, 6).reshape(-1, channels, 1, side * side).repeat(1, 1, frames, 1)
    return rows.view(*image.shape[:-3], len(rows), -1).clone()


@functools.cache
def _floats(leading: tuple[int, ...]) -> LookupTable:
    with torch._C._InferenceMode(False):
        values = torch.full((*leading, SIDE, SIDE), -1.0, dtype=torch.float32, device="cpu")
    return LookupTable.holding(values, values.stride(), is_lookup=False)


def _record(image: Tensor, sizes: Sizes) -> Tensor | None:
    fetch = current.fetch
    if fetch is None or modes_are_active() or not fetch.variant(_OPERATOR):
        return None
    with fetch.lock:
        storage = open_storage(image)
        if storage is None or image.dtype != torch.float32 or image.shape[:-2] not in ((3,), (1, 3)):
            return None
        floats = applied(storage.recipe, storage.table, storage.patches) if storage.recipe.channels == 3 else None
        recipe = floats and floats[0].extend([Step("patches", *sizes)])
        if not recipe or min(recipe.size) < 2:
            return None
        storage.note_step(_OPERATOR)
        table, replay = _floats(tuple(image.shape[:-3])), (storage.replay, _patches, (sizes,))
        return LazyStorage(recipe, table, (), replay, storage.origin, fetch).tensor(Tensor)


def _hook(stock: Function) -> Function:
    @functools.lru_cache(maxsize=16)
    def is_alike(kind: Any, sizes: Sizes, takes_arrays: bool) -> bool:
        """Whether it puts each element of an image where `_patches` does."""
        side = sizes[0] * sizes[1]
        image = torch.arange(3 * 6 * side * side, dtype=torch.float32, device="cpu").view(3, 2 * side, 3 * side)
        image = image if takes_arrays else image[None]
        rows, *grid = within(None, stock, object.__new__(kind), image.numpy() if takes_arrays else image, *sizes)
        rows = torch.as_tensor(rows)
        return grid == [2 * sizes[1], 3 * sizes[1]] and rows.is_contiguous() and rows.equal(_patches(image, sizes))

    def record(processor: Any, image: Any, sizes: Any) -> Any:
        takes_arrays = type(image) is ArrayProxy
        if takes_arrays and (image.is_real() or not image.channels_first):
            return None
        if not all(type(it) is int and 0 < it <= 32 for it in sizes) or modes_are_active():
            return None
        try:
            if not CODE.is_all_that_runs(None, stock) or not is_alike(processor.__class__, sizes, takes_arrays):
                return None
        except (AttributeError, RuntimeError, TypeError, ValueError):
            # It is another kind of method, or it reads the processor's settings.
            return None
        rows = _record(image.recorded().tensor(is_planar=True) if takes_arrays else image, sizes)
        if rows is None:
            return None
        return rows.numpy() if takes_arrays else rows, image.shape[-2] // sizes[0], image.shape[-1] // sizes[0]

    def patchify(self: Any, image: Any, *arguments: Any, **keywords: Any) -> Any:
        is_recorded = type(image) is ArrayProxy or open_storage(image) is not None
        if is_recorded and keywords.keys() == set(_SIZES[len(arguments) :]) and len(arguments) <= len(_SIZES):
            result = record(self, image, (*arguments, *map(keywords.get, _SIZES[len(arguments) :])))
            if result is not None:
                return result
        return stock(self, real(image), *arguments, **keywords)

    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return patchify(self, *arguments, **keywords) if arguments else call_on_arrays(stock, (self,), keywords)

    return hook


def hook_patchify(kind: type) -> None:
    hook_method(kind, "patchify", _SIZES, _hook)


def _probe(image: Any) -> list[Any]:
    results = []
    for sizes in (3, 2, 2), (4, 1, 1), (2, 3, 3):
        pixels = RecordedArray.of(np.asarray(image)[:36, :48]).pointwise(lambda it: it / np.float32(7))
        tensor = pixels.tensor(is_planar=True)
        rows = _patches(tensor, sizes) if current.fetch is None else _record(tensor, sizes)
        if rows is None:
            raise RuntimeError("the operation was not recorded")
        results.append((rows.numpy().tobytes(), tuple(rows.shape), rows.stride()))
    return results


declare(
    Operator(
        _OPERATOR,
        takes="array",
        covers="`patchify` in the image processors of Qwen2-VL and of the models that lay patches out as it does",
        refuses="Other layouts",
        native=["patches"],
        bindings=[],
        probe=_probe,
        modes=["RGB"],
        needs=["transformers"],
    )
)
