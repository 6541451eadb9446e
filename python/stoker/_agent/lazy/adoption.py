"""Starts recording from a real tensor of bytes, with a copy, so that later writes to it change nothing."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._native import Engine, Recipe, Step
from ..report.timing import clock
from .class_tests import why_tensors_are_plain
from .fetch import Fetch
from .frames import Recipes, join, split
from .layout import Sizes, laid_out, miniature
from .lookup_table import LookupTable, ramp
from .replay import untimed
from .storage import RECORDED_KINDS, LazyStorage

_SITE = "tensors in memory"
# torch takes a step on fewer values in the time that recording it would. More would double a large peak of memory.
_FEWEST_VALUES, _MOST_VALUES = 1 << 13, 1 << 26
_MOST_PLANES = 1024
_LONGEST_SIDE = 65535


class Form(NamedTuple):
    """All that a step may know of a tensor, whether it is recorded or could be."""

    shape: Sizes
    strides: Sizes
    table: LookupTable
    # Those of each frame: all of the third dimension from the end, or one.
    channels: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return self.shape[-1], self.shape[-2]


@functools.lru_cache(maxsize=256)
def _table(dtype: torch.dtype, leading: Sizes, strides: Sizes) -> LookupTable:
    return LookupTable.holding(ramp(leading).to(dtype), strides)


def form_of_memory(shape: Sizes, strides: Sizes, dtype: torch.dtype = torch.uint8) -> Form | None:
    small = miniature(shape, strides)
    if small is None or len(shape) > 5 or math.prod(shape[:-2]) > _MOST_PLANES or max(shape) > _LONGEST_SIDE:
        return None
    table = _table(dtype, shape[:-2], small)
    is_one_image = table.channels == 3 or (table.channels in (2, 4) and small[-3] == 1)
    return Form(shape, strides, table, table.channels if is_one_image else 1)


def is_candidate(tensor: Any) -> bool:
    """A quick test for whether it is recorded, or may be worth adopting."""
    if hasattr(tensor, "_stoker_storage"):
        return True
    if type(tensor) not in RECORDED_KINDS:
        return False
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.dtype in (torch.uint8, torch.bool) and _FEWEST_VALUES <= tensor.numel() <= _MOST_VALUES


def form_of_real(tensor: Any, fetch: Fetch) -> Form | None:
    """None unless it is worth adopting."""
    if hasattr(tensor, "_stoker_storage") or not is_candidate(tensor):
        return None
    with torch._C.DisableTorchFunctionSubclass():
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
            return None
        if torch._C._is_tracing() or not torch._C._has_storage(tensor) or not fetch.timing[_SITE].is_ours:
            return None
        form = form_of_memory(tuple(tensor.shape), tensor.stride(), tensor.dtype)
        # A script can shrink a tensor's storage, or free it.
        end = tensor.storage_offset() + sum(
            (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
        return form if end < tensor.untyped_storage().nbytes() else None


def adopt(tensor: Tensor, form: Form, fetch: Fetch) -> LazyStorage | None:
    """A storage with its values, for steps to start from. No tensor has it, so it is never computed itself."""
    if why_tensors_are_plain(fetch) is not None:
        return None
    origin = fetch.admit(math.prod(form.shape), None, _SITE)
    start, (shape, strides, table, channels) = clock(), form
    outer = len(shape) - (2 if channels == 1 else 3)
    lengths, steps = (*shape[-2:], channels), (*strides[-2:], 0 if channels == 1 else strides[-3])
    offsets = (
        [index * stride for index in range(length)] for length, stride in zip(shape[:outer], strides, strict=False)
    )
    with torch._C.DisableTorchFunctionSubclass():
        address = tensor.data_ptr()
    recipes = join([Recipe.of_memory(address + sum(each), lengths, steps) for each in itertools.product(*offsets)])
    origin.seconds += clock() - start
    replay = (None, untimed, (_restored, recipes, form))
    storage = LazyStorage(recipes, table, (), replay, origin, fetch)
    # Its strides may have gaps, and a frame that a profiler or a traceback holds could keep it alive.
    fetch.tensors.pop()
    return storage


def _restored(recipes: Recipes, form: Form) -> Tensor:
    values, frames = torch.empty(form.shape, dtype=form.table.dtype), split(recipes)
    start, length, steps = values.data_ptr(), values.nbytes // len(frames), tuple[Step, ...]()
    jobs = [(recipe, steps, start + index * length, length) for index, recipe in enumerate(frames)]
    Engine(None, None).write(jobs, False)
    return laid_out(values, form.strides)
