"""Memory for a batch. In a worker it is shared with the training process, and used again once both have let go.

To a script such a batch is in shared memory, as stock's is. So torch must not move it when the script shares it: that
would part it from its NumPy views, and from any operation that is running.
"""

import ctypes
import math
import weakref
from collections.abc import Sequence
from time import thread_time
from typing import Any

import torch
from torch import UntypedStorage

from ..._common.interruptions import let_interruptions_through
from ..._native import Lease, Pool, prefer_huge_pages

# Older torches can't give a storage other memory.
CAN_MOVE = hasattr(UntypedStorage, "_swap_data_ptr_")
# Making a type for each length would cost more than the rest of a small tensor's journey.
_Memory = ctypes.c_char * (1 << 46)
# A `collate_fn` may keep any number of the tensors that it makes, and each slab holds a descriptor.
_FEW_SLABS = 16
_TIMED_FROM = 64 << 10

# A worker's, if it hands its batches over in reused memory.
pool: Pool | None = None
# The CPU time that it has spent on mapping large tensors' pages, since that was last counted.
mapping_seconds = 0.0


def empty(
    shape: Sequence[int], dtype: torch.dtype, *, shared: bool, strides: Sequence[int] | None = None
) -> torch.Tensor:
    """A tensor with arbitrary contents. If it is `shared`, a worker sends it without a copy. `strides` must leave no
    gaps; by default it is contiguous."""
    length = math.prod(shape) * dtype.itemsize
    if strides is None:
        strides = [math.prod(max(side, 1) for side in shape[axis + 1 :]) for axis in range(len(shape))]
    storage = new_storage(length) if shared else None
    if storage is not None:
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)
    batch = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    prefer_huge_pages(batch.data_ptr(), length)
    return batch


def few_are_shared() -> bool:
    return pool is not None and pool.held < _FEW_SLABS


def new_lease(length: int, *, may_pack: bool = True) -> Lease | None:
    """None outside a worker, and where the system refuses."""
    global mapping_seconds
    if pool is None or not length:
        return None
    try:
        if length < _TIMED_FROM:
            return pool.lease(length, may_pack)
        start, lease = thread_time(), pool.lease(length, may_pack)
        mapping_seconds += thread_time() - start
        return lease
    except OSError as error:
        let_interruptions_through(error)
        return None


def new_storage(length: int, *, may_pack: bool = True) -> UntypedStorage | None:
    """None also if descriptors are scarce, since the worker may keep the tensor."""
    lease = None if pool is None or pool.is_short_of_descriptors else new_lease(length, may_pack=may_pack)
    return None if lease is None else storage_over(lease)


def storage_over(lease: Lease) -> UntypedStorage:
    storage = _bare_storage(lease)
    _attach(storage, lease)
    return storage


def move(storage: UntypedStorage, lease: Lease) -> None:
    """Has `storage`, and so each of its tensors, use the memory of `lease`, which has the same contents."""
    storage._swap_data_ptr_(_bare_storage(lease))  # type: ignore[attr-defined]
    _attach(storage, lease)


def lease_of(storage: UntypedStorage) -> Lease | None:
    """The memory that it uses, if another process can be given that."""
    leases: tuple[Lease, ...] = getattr(storage, "_stoker_leases", ())
    if leases and leases[-1].address == storage.data_ptr() and leases[-1].descriptor is not None:
        return leases[-1]
    return None


def _bare_storage(lease: Lease) -> UntypedStorage:
    buffer: Any = _Memory.from_address(lease.address)
    buffer.lease = lease
    return torch.frombuffer(buffer, dtype=torch.uint8, count=lease.length).untyped_storage()


def _attach(storage: Any, lease: Lease) -> None:
    """The memory is reused only after the storage has gone, and so every view of it, even if torch has moved it."""
    # torch keeps a storage's Python object for as long as the storage, but can hand its pointer to another.
    storage._stoker_leases = (*getattr(storage, "_stoker_leases", ()), lease)
    if lease.descriptor is not None:
        itself = weakref.ref(storage)
        storage.is_shared, storage.share_memory_ = _yes, lambda: itself()


def _yes() -> bool:
    return True
