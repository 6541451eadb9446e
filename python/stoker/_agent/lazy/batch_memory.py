"""Memory for a batch. In a worker it is shared with the training process, which is sent only a descriptor.

To a script such a batch is in shared memory, as stock's is. So torch must not move it when the script shares it: that
would part it from its NumPy views, and from any operation that is running.
"""

import ctypes
import math
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import get_sharing_strategy
from torch.multiprocessing.reductions import rebuild_storage_fd, reduce_storage

from ..._common.interruptions import let_interruptions_through
from ..._native import Lease, Pool, prefer_huge_pages

_pool = Pool()
# The memory that this process has filled.
_filled: "weakref.WeakSet[Lease]" = weakref.WeakSet()
# Whether the script has sent a batch on to another process.
_passes_batches_on = False


def empty(shape: tuple[int, ...], dtype: torch.dtype, *, shared: bool) -> torch.Tensor:
    length = math.prod(shape) * dtype.itemsize
    if shared and torch.utils.data.get_worker_info() is not None:
        try:
            lease = _pool.lease(length)
        except OSError as error:
            # torch will move the batch to its own shared memory.
            let_interruptions_through(error)
        else:
            _filled.add(lease)
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            return torch.empty(0, dtype=dtype).set_(_storage(lease, length), 0, shape, strides)
    batch = torch.empty(shape, dtype=dtype)
    prefer_huge_pages(batch.data_ptr(), length)
    return batch


def few_are_shared() -> bool:
    return len(_filled) < 8


def _storage(lease: Lease, length: int) -> torch.UntypedStorage:
    """The memory is reused only after the storage has gone, and so every view of it, even if torch has moved it."""
    buffer: Any = (ctypes.c_char * length).from_address(lease.address)
    # torch keeps a storage's Python object for as long as the storage, but can hand its pointer to another.
    storage: Any = torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()
    storage._stoker_lease = buffer.lease = lease
    if lease.can_be_shared:
        itself = weakref.ref(storage)
        storage.is_shared, storage.share_memory_ = lambda: True, lambda: itself()
        ForkingPickler.register(torch.UntypedStorage, _reduce)
    return storage  # type: ignore[no-any-return]


def _reduce(storage: torch.UntypedStorage) -> Any:
    global _passes_batches_on
    lease: Lease | None = getattr(storage, "_stoker_lease", None)
    if lease is None or not lease.can_be_shared or lease.address != storage.data_ptr():
        return reduce_storage(storage)
    if lease in _filled:
        return _receive, (DupFd(lease.share()), storage.nbytes())
    # The receiver may have no agent, and may pass it on again.
    _passes_batches_on = True
    return rebuild_storage_fd, (torch.UntypedStorage, DupFd(lease.export()), storage.nbytes())


def _receive(descriptor: Any, length: int) -> torch.UntypedStorage:
    storage = _storage(_pool.receive(descriptor.detach()), length)
    if _passes_batches_on and get_sharing_strategy() == "file_system":
        # A script chooses that strategy so that its processes need not hold a descriptor for each batch.
        return torch.UntypedStorage._new_shared(length).copy_(storage)  # type: ignore[no-any-return]
    return storage
