"""Sends a storage to another process as a place in a slab of batch memory.

Pickle finds every tensor of a batch, and torch's own reducers keep its class, strides and views. Only the step for a
storage is replaced. Stock moves each to a new file in `/dev/shm`, and passes a descriptor for each. Here it moves to
reused memory, and a message passes one descriptor for each slab.
"""

import multiprocessing
import operator
import os
import threading
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from torch import UntypedStorage
from torch.multiprocessing import get_sharing_strategy, reductions

from ..._native import Lease, Pool
from ..lazy import batch_memory
from ..lazy.fetch import contain
from .savings import Sent

PoolKey = tuple[int, int]

# What other workers may be about to put in `/dev/shm`.
_SHM_MARGIN = 256 << 20

# Those of the loaders that this process iterates.
pools: "weakref.WeakValueDictionary[PoolKey, Pool]" = weakref.WeakValueDictionary()
# In a worker: the queue of its results, and the pool that receives them.
destination: tuple[Any, PoolKey] | None = None
# The most bytes of one storage that this worker has sent, and that was not in batch memory.
largest_elsewhere = 0
# Whether the script has sent a batch on to another process.
_passes_batches_on = False


def install() -> bool:
    """False if the script has its own way to send storages."""
    reducers = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    if reducers.get(UntypedStorage) is reductions.reduce_storage:
        ForkingPickler.register(UntypedStorage, _reduce)
    return reducers.get(UntypedStorage) is _reduce


class _Slab:
    """A slab in a message. A pickler remembers it, and so sends it once for all the storages in it."""

    __slots__ = ("__weakref__", "key", "whole")

    def __init__(self, whole: Lease, key: PoolKey | None) -> None:
        self.whole, self.key = whole, key

    def __reduce__(self) -> tuple[Any, ...]:
        if self.key is not None:
            Sent.descriptors += 1
            return _receive, (DupFd(self.whole.share()), self.key)
        return reductions.rebuild_storage_fd, (UntypedStorage, DupFd(self.whole.export()), self.whole.length)


_in_messages: "weakref.WeakValueDictionary[Any, _Slab]" = weakref.WeakValueDictionary()


def _slab(lease: Lease, key: PoolKey | None) -> _Slab:
    name = threading.get_ident(), lease.descriptor, key
    slab = _in_messages.get(name)
    if slab is None:
        slab = _in_messages[name] = _Slab(lease.whole(), key)
    return slab


def _reduce(storage: UntypedStorage) -> Any:
    lease = batch_memory.lease_of(storage)
    # A queue pickles in a thread of its own.
    if destination is None or threading.current_thread() is not destination[0]._thread:
        return reductions.reduce_storage(storage) if lease is None else _pass_on(storage, lease)
    if lease is None:
        try:
            lease = _move(storage)
        except Exception as error:
            contain(error)
    if lease is None:
        return reductions.reduce_storage(storage)
    Sent.storages += 1
    # Stock would have joined it in fresh memory of its own first.
    Sent.bytes += lease.length * (1 + vars(storage).pop("_stoker_is_joined", False))
    return _rebuild, (_slab(lease, destination[1]), lease.offset, lease.length)


def _move(storage: UntypedStorage) -> Lease | None:
    """The storage itself moves, as in stock: a tensor that the dataset keeps is copied once, and stays shared."""
    global largest_elsewhere
    pool, length = batch_memory.pool, storage.nbytes()
    if pool is None or storage.device.type != "cpu" or not length or storage.is_shared() or not storage.data_ptr():
        return None
    largest_elsewhere = max(largest_elsewhere, length)
    # Where it can't move, it is only copied, and only if stock would run out of descriptors or of `/dev/shm`.
    moves = batch_memory.CAN_MOVE and not pool.is_short_of_descriptors
    needs_descriptor = pool.is_short_of_descriptors and get_sharing_strategy() != "file_system"
    if not moves and not needs_descriptor and _shm_has_room(length):
        return None
    lease = batch_memory.new_lease(length)
    if lease is not None:
        lease.fill(storage.data_ptr())
        if moves:
            batch_memory.move(storage, lease)
    return lease


def _shm_has_room(length: int) -> bool:
    try:
        room = os.statvfs("/dev/shm")
    except OSError:
        return False
    return room.f_bavail * room.f_frsize > length + _SHM_MARGIN


def _pass_on(storage: UntypedStorage, lease: Lease) -> Any:
    """For a process that may have no agent, and may pass it on again."""
    global _passes_batches_on
    _passes_batches_on = True
    if get_sharing_strategy() == "file_system" and multiprocessing.parent_process() is not None:
        # With that strategy a child may end before its message is read, and a descriptor needs its sender.
        return reductions.reduce_storage(storage)
    if lease.is_packed:
        return operator.getitem, (_slab(lease, None), slice(lease.offset, lease.offset + lease.length))
    return reductions.rebuild_storage_fd, (UntypedStorage, DupFd(lease.export()), lease.length)


def _receive(descriptor: Any, key: PoolKey) -> Lease:
    return (pools.get(key) or Pool()).receive(descriptor.detach())


def _rebuild(whole: Lease, offset: int, length: int) -> UntypedStorage:
    # A storage that is sent again while it lives here is the same one here too.
    name = "stoker", whole.inode, offset
    storage: UntypedStorage | None = reductions.storage_from_cache(UntypedStorage, name)
    if storage is not None:
        return storage
    storage = batch_memory.storage_over(whole.part(offset, length))
    if _passes_batches_on and get_sharing_strategy() == "file_system":
        # A script chooses that strategy so that its processes need not hold a descriptor for each batch.
        return UntypedStorage._new_shared(length).copy_(storage)  # type: ignore[no-any-return]
    reductions.shared_cache[name] = reductions.StorageWeakRef(storage)
    return storage
