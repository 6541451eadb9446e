"""Computes recorded samples straight into their batch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import batch_memory
from .fetch import Fetch, current
from .frames import join, split
from .lookup_table import LookupTable
from .replay import modes_are_active
from .storage import LazyStorage, open_storage, write

# torch's own functions, whatever hooks stand under their names.
STACK, CAT = torch._C._VariableFunctions.stack, torch._C._VariableFunctions.cat


def stack(tensors: Sequence[Any], function: Callable[..., Tensor] = STACK, *, has_out: bool = False) -> Tensor | None:
    """`torch.stack`, or `torch.cat` of equal shapes, computed straight into the result; or None if that might differ
    from stock. With `has_out`, stock would write into a contiguous tensor, whatever the samples' strides."""
    fetch = current.fetch
    if fetch is None or modes_are_active():
        return None
    with fetch.lock:
        if (
            function is STACK
            and not has_out
            and not fetch.collating
            and (sample := _record_stack(tensors, fetch)) is not None
        ):
            return sample
        if function is CAT and (rows := _join_rows(tensors, fetch)) is not None:
            return rows
        started = _stack_recorded(tensors, function, fetch, has_out)
    if started is None:
        return None
    batch, others = started
    for row, tensor in others:
        row.copy_(tensor)
    return batch


def _record_stack(tensors: Sequence[Any], fetch: Fetch) -> Tensor | None:
    """A stack of one tensor, or of the planes of a mask, is part of a sample, and more steps will follow."""
    storages = [storage for tensor in tensors if (storage := open_storage(tensor)) is not None]
    if not storages or len(storages) < len(tensors) or any(tensor._stoker_kind is not Tensor for tensor in tensors):
        return None
    first, count = storages[0], len(storages)
    if count > 1 and (first.table.leading or len({(it.table, it.recipe.size) for it in storages}) > 1):
        return None
    outcome = first.table.after(("stack", count), Tensor, lambda it: STACK([it] * count), "the same")
    if outcome is None or not outcome.table.can_be_written(first.recipe.channels):
        return None
    if count > 1 and any(it.patches for it in storages):
        return None
    first.origin.steps.update(*(it.origin.steps.copy() for it in storages))
    recipes = join([recipe for it in storages for recipe in split(it.recipe)])
    replay = ([it.replay for it in storages], _stock_stack, ())
    return LazyStorage(recipes, outcome.table, first.patches, replay, first.origin, fetch).tensor(Tensor)


def _stock_stack(*tensors: Tensor) -> Tensor:
    return STACK(tensors)


def _join_rows(tensors: Sequence[Any], fetch: Fetch) -> Tensor | None:
    """`torch.cat` of matrices, such as the patches of images of different sizes."""
    storages = [it for tensor in tensors if (it := open_storage(tensor)) and tensor._stoker_kind is Tensor]
    if not storages or len(storages) < len(tensors) or any(it.table.leading for it in storages):
        return None
    if len({(it.recipe.size[0], it.table.dtype) for it in storages}) > 1:
        return None
    heights, width = [it.recipe.size[1] for it in storages], storages[0].recipe.size[0]
    batch = batch_memory.empty((sum(heights), width), storages[0].table.dtype, shared=fetch.collating)
    parts = batch.split_with_sizes(heights)
    write(storages, [(it.data_ptr(), it.nbytes) for it in parts], parts.__getitem__, keep_layout=False)
    return batch


def _stack_recorded(
    tensors: Sequence[Any], function: Callable[..., Tensor], fetch: Fetch, has_out: bool
) -> tuple[Tensor, list[tuple[Tensor, Tensor]]] | None:
    """The batch; and the tensors that it still lacks, each after its place there."""
    storages = {index: storage for index, tensor in enumerate(tensors) if (storage := open_storage(tensor)) is not None}
    if not storages:
        return None
    index, first = next(iter(storages.items()))
    shape, dtype, kind = first.shape(), first.table.dtype, tensors[index]._stoker_kind
    forms = {(storage.table, tensors[index]._stoker_kind) for index, storage in storages.items()}
    if len({storage.recipe.size for storage in storages.values()}) > 1:
        return None
    if any((table.leading, table.dtype) != (shape[:-2], dtype) for table, _ in forms):
        return None
    others = {index: tensor for index, tensor in enumerate(tensors) if index not in storages}
    for tensor in others.values():
        plain = type(tensor) in (Tensor, kind) and tensor.is_cpu and tensor.layout == torch.strided
        if not plain or tensor.shape != shape or tensor.dtype != dtype or tensor.requires_grad:
            return None
    if not _gives_plain_batch(forms, function, min(len(tensors), 2), has_out):
        return None

    # A dataset may keep any number of its own stacks, and each that is shared holds a descriptor.
    is_batch = fetch.collating or (not fetch.batched and batch_memory.few_are_shared())
    whole = (len(tensors), *shape) if function is STACK else (len(tensors) * shape[0], *shape[1:])
    batch = batch_memory.empty(whole, dtype, shared=is_batch)
    start, length, by_sample = batch.data_ptr(), batch.nbytes // len(tensors), batch.view(len(tensors), *shape)
    rows = list(storages)
    spans = [(start + row * length, length) for row in rows]
    write(list(storages.values()), spans, lambda index: by_sample[rows[index]], keep_layout=False)
    return batch, [(by_sample[index], tensor) for index, tensor in others.items()]


def _gives_plain_batch(
    forms: set[tuple[LookupTable, type]], function: Callable[..., Tensor], count: int, has_out: bool
) -> bool:
    """Whether stock joins `count` samples of each table and class into a contiguous `Tensor`."""
    (table, kind), *others = forms

    def trial(sample: Tensor) -> bool:
        batch = function([sample, *(it.sample(its_kind) for it, its_kind in others)] * count)
        return type(batch) is Tensor and (has_out or batch.stride() == torch.empty(batch.shape).stride())

    return trial(table.sample(kind)) if others else bool(table.remembered((function, count, has_out), kind, trial))


def copy_into_window(window: Any, tensor: Any) -> bool:
    """Computes a recorded `tensor` straight into part of a padded batch, if it can."""
    fetch = current.fetch
    if fetch is None or type(window) is not Tensor or modes_are_active():
        return False
    with fetch.lock:
        storage = open_storage(tensor)
        if storage is None or storage.patches or not storage.table.is_lookup or not _is_window_for(window, storage):
            return False
        ending, size = storage.table.ending(window.shape[0]), window.element_size()
        assert ending is not None
        planes = torch.empty(window.shape, dtype=torch.uint8, device="cpu")
        span, strides = (planes.data_ptr(), planes.nbytes), (window.stride(0) * size, window.stride(1) * size)
        finish = functools.partial(ending.planar[0].cast_into, span, window.shape[2], window.data_ptr(), strides)
        write([storage], [span], lambda _: window, keep_layout=False, finish=finish)
    torch.autograd.graph.increment_version(window)
    return True


def _is_window_for(window: Tensor, storage: LazyStorage) -> bool:
    if window.layout != torch.strided or window.is_nested or not window.is_cpu or not torch._C._has_storage(window):
        return False
    if (window.shape, window.dtype) != (storage.shape(), storage.table.dtype) or window.shape[:-2] != (
        storage.recipe.channels,
    ):
        return False
    (channels, height, width), (plane, row, column) = window.shape, window.stride()
    end = window.storage_offset() + (channels - 1) * plane + (height - 1) * row + width
    is_apart = column == 1 and row > width and plane >= height * row
    is_plain = not (window.requires_grad or window.is_inference() or window.is_neg())
    return is_apart and is_plain and int(end) * window.element_size() <= window.untyped_storage().nbytes()


def copy_source(destination: Any, tensor: Any) -> Tensor | None:
    """The values of a recorded `tensor`, for a `collate_fn` that copies its samples one by one, as timm's does.

    All are computed at the first copy, and already in the batch's layout: torch is slow to change it.
    """
    fetch = current.fetch
    if fetch is None or not fetch.collating or modes_are_active():
        return None
    if type(destination) is not Tensor or not destination.is_contiguous():
        return None
    with fetch.lock:
        return _planar(tensor, fetch)


def _planar(tensor: Any, fetch: Fetch) -> Tensor | None:
    storage = open_storage(tensor)
    if storage is None:
        return None
    if storage.planar is None:
        # One that only a view keeps alive is not a sample.
        alive = (
            it
            for reference in fetch.tensors
            if (it := reference()) and any(held() is not None for held, _ in it.tensors)
        )
        form = (storage.shape(), storage.table.dtype)
        storages = [
            it for it in alive if it.real is None and it.planar is None and (it.shape(), it.table.dtype) == form
        ]
        outputs = batch_memory.empty((len(storages), *form[0]), form[1], shared=True).unbind()
        write(
            storages, [(output.data_ptr(), output.nbytes) for output in outputs], outputs.__getitem__, keep_layout=False
        )
        for each, output in zip(storages, outputs, strict=True):
            each.planar = output
    return storage.planar
