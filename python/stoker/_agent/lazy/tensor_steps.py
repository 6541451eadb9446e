"""Records the steps that come after a tensor's recipe: pointwise ones, which change its table, and erasing."""

import copy
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import torch
from torch import Tensor

from ..._native import Step
from .adoption import adopt, form_of_real
from .fetch import Fetch, current
from .lookup_table import Function, bytes_of, constant
from .replay import modes_are_active
from .storage import RECORDED_KINDS, LazyStorage, open_storage
from .tensor_plans import applied, as_kind

# `Engine.write` takes 128 steps, and two may be for the table.
_MOST_PATCHES = 126
# Calls with their own copies of their arguments, which the script might change before a replay.
_frozen_calls: dict[Any, Function] = {}


def _record(tensor: Any, key: Any, function: Function, patch: Step | None = None, stock: Any = None) -> Tensor | None:
    """Records `function`, which is pointwise; or, with a patch, `stock`, of which `function` is only a trial.

    The caller holds the fetch's lock.
    """
    storage, fetch = open_storage(tensor), current.fetch
    if fetch is None or modes_are_active():
        return None
    if storage is None:
        storage = _adopted_for(tensor, key, function, fetch)
        if storage is None:
            return None
    kind, recipe, table = getattr(tensor, "_stoker_kind", None) or type(tensor), storage.recipe, storage.table
    if storage.patches and patch is None:
        if (start := applied(recipe, table, storage.patches)) is None:
            return None
        recipe, table = start
    step = table.after(key, kind, function, None if patch is None else "the same")
    if step is None or step.kind not in RECORDED_KINDS:
        return None
    if step.same_object and patch is None and step.table.values == table.values:
        return tensor  # type: ignore[no-any-return]
    if (storage.is_shared and step.same_memory) or not step.table.can_be_written(recipe.channels):
        return None
    replay = (storage.replay, as_kind, (kind, stock or function))
    patches = () if patch is None else (*storage.patches, patch)
    storage.note_step("normalize" if patch is None else "erase")
    if not step.same_memory:
        return LazyStorage(recipe, step.table, patches, replay, storage.origin, fetch).tensor(step.kind)
    storage.change(recipe, step.table, patches, replay)
    return tensor if step.same_object else storage.tensor(step.kind)


def _adopted_for(tensor: Any, key: Any, function: Function, fetch: Fetch) -> LazyStorage | None:
    """Nothing is copied for a step that works in place, or that would be refused."""
    form = form_of_real(tensor, fetch)
    step = form and form.table.after(key, type(tensor), function)
    if not form or not step or step.same_memory or not step.table.can_be_written(form.channels):
        return None
    return adopt(tensor, form, fetch)


def record_patch(tensor: Any, erase: Callable[..., Any], box: tuple[Any, ...], values: Any, inplace: bool) -> Any:
    """Records `erase`, which is like torchvision's; `box` is its top, left, height and width."""
    fetch = current.fetch
    if fetch is None or type(values) is not Tensor or not fetch.variant("erase"):
        return None
    with fetch.lock:
        return _record_patch(tensor, erase, box, values, inplace)


def _record_patch(tensor: Any, erase: Callable[..., Any], box: tuple[Any, ...], values: Tensor, inplace: bool) -> Any:
    storage = open_storage(tensor)
    if storage is None or len(storage.patches) >= _MOST_PATCHES:
        return None
    channels, (full_width, full_height), (top, left, height, width) = storage.recipe.channels, storage.recipe.size, box
    if not all(type(number) is int for number in box) or values.requires_grad or not values.is_cpu:
        return None
    inside = 0 <= top < top + height <= full_height and 0 <= left < left + width <= full_width
    if not inside or values.shape not in ((1, 1, 1), (channels, 1, 1), (channels, height, width)):
        return None
    values = values.to(storage.table.dtype, copy=True).expand(channels, -1, -1)
    return _record(
        tensor,
        (erase, inplace),
        lambda table: erase(table, 0, 0, 0, 0, values[:, :1, :1], inplace),
        Step("erase", (left, top, width, height), bytes_of(values)),
        lambda real: erase(real, *box, values, inplace),
    )


def _assign(tensor: Tensor, top: int, left: int, height: int, width: int, values: Tensor, _inplace: bool) -> Tensor:
    tensor[:, top : top + height, left : left + width] = values
    return tensor


def record_assignment(tensor: Any, index: Any, values: Any) -> bool:
    """Records `tensor[:, top:bottom, left:right] = values`, which is how timm erases, and how DETR marks a mask."""
    if type(index) is not tuple or len(index) != 3 or getattr(tensor, "ndim", None) != 3:
        return False
    planes, *sides = index
    if not (planes is ... or (type(planes) is slice and planes == slice(None))):
        return False
    if not all(type(it) is slice and type(it.stop) is int and it.step is None for it in sides):
        return False
    if not all(it.start is None or type(it.start) is int for it in sides):
        return False
    if type(values) is int and 0 <= values < 128:
        values = torch.full((1, 1, 1), values, device="cpu")
    top, left = (it.start or 0 for it in sides)
    return (
        record_patch(tensor, _assign, (top, left, sides[0].stop - top, sides[1].stop - left), values, True) is not None
    )


def record_call(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Tensor | None:
    """Records a pointwise `function` of a tensor, which is recorded or can be adopted, and then constants."""
    fetch, start = current.fetch, perf_counter()
    if fetch is None or not fetch.variant("normalize"):
        return None
    try:
        key = (function, *map(constant, arguments[1:]), *[(name, constant(value)) for name, value in keywords.items()])
    except TypeError:
        return None
    frozen = _frozen_calls.get(key)
    if frozen is None:
        if len(_frozen_calls) > 256:
            _frozen_calls.clear()
        rest, keywords = copy.deepcopy((arguments[1:], keywords))
        frozen = _frozen_calls[key] = lambda tensor: function(tensor, *rest, **keywords)
    with fetch.lock:
        result = _record(arguments[0], frozen, frozen)
        if (made := open_storage(result)) is not None:
            made.origin.count_describing(start)
        return result
