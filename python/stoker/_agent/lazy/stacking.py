"""Computes recorded samples straight into their batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import batch_memory
from .fetch import Fetch, current
from .replay import modes_are_active
from .storage import open_storage, write


def stack(tensors: Sequence[Any]) -> Tensor | None:
    """`torch.stack`, computed straight into the result; or None if that might differ from stock."""
    fetch = current.fetch
    if fetch is None:
        return None
    with fetch.lock:
        started = _stack_recorded(tensors, fetch)
    if started is None:
        return None
    batch, others = started
    for index, tensor in others.items():
        batch[index].copy_(tensor)
    return batch


def _stack_recorded(tensors: Sequence[Any], fetch: Fetch) -> tuple[Tensor, dict[int, Tensor]] | None:
    """The batch, and the tensors that it still lacks."""
    storages = {index: storage for index, tensor in enumerate(tensors) if (storage := open_storage(tensor)) is not None}
    if not storages or modes_are_active():
        return None
    index, first = next(iter(storages.items()))
    shape, dtype, kind = first.shape(), first.table.dtype, tensors[index]._stoker_kind
    forms = {(storage.table, tensors[index]._stoker_kind) for index, storage in storages.items()}
    if len({storage.recipe.size for storage in storages.values()}) > 1:
        return None
    if any((table.channels, table.dtype) != (shape[0], dtype) for table, _ in forms):
        return None
    others = {index: tensor for index, tensor in enumerate(tensors) if index not in storages}
    for tensor in others.values():
        plain = type(tensor) in (Tensor, kind) and tensor.is_cpu and tensor.layout == torch.strided
        if not plain or tensor.shape != shape or tensor.dtype != dtype or tensor.requires_grad:
            return None
    trial = torch.stack([table.sample(kind) for table, kind in forms] * min(len(tensors), 2))
    if type(trial) is not Tensor or trial.stride() != torch.empty(trial.shape).stride():
        return None

    # A dataset may keep any number of its own stacks, and each that is shared holds a descriptor.
    is_batch = fetch.collating or (not fetch.batched and batch_memory.few_are_shared())
    batch = batch_memory.empty((len(tensors), *shape), dtype, shared=is_batch)
    start, length = batch.data_ptr(), batch.nbytes // len(tensors)
    rows = list(storages)
    spans = [(start + row * length, length) for row in rows]
    write(list(storages.values()), spans, lambda index: batch[rows[index]], keep_layout=False)
    return batch, others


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
        alive = (reference() for reference in fetch.tensors)
        form = (storage.shape(), storage.table.dtype)
        storages = [
            it for it in alive if it and it.real is None and it.planar is None and (it.shape(), it.table.dtype) == form
        ]
        outputs = batch_memory.empty((len(storages), *form[0]), form[1], shared=True).unbind()
        write(
            storages, [(output.data_ptr(), output.nbytes) for output in outputs], outputs.__getitem__, keep_layout=False
        )
        for each, output in zip(storages, outputs, strict=True):
            each.planar = output
    return storage.planar
