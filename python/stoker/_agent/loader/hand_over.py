"""Gives each loader a pool of batch memory, and has its workers send their tensors in that."""

import ctypes
import itertools
import multiprocessing
import multiprocessing.util
import os
import sys
import weakref
from typing import Any

from ..._native import Pool
from ..lazy import batch_memory
from ..lazy.fetch import contain
from ..patching import Function, replace, wrap
from . import joining, pickling, savings

# A process's `_config` is copied to each child that `multiprocessing` starts, whether forked or spawned.
_CONFIG_KEY = "stoker_pool"
# Among the arguments of a worker's loop, in torch and in torchdata.
_RESULT_QUEUE = 3

# The key and the pool of each loader. Its iterators hold the pool too, since they may outlive it.
_by_loader: dict[int, tuple[pickling.PoolKey, Pool]] = {}
_numbers = itertools.count()


def install(torch: Any) -> None:
    data = torch.utils.data
    replace(data.dataloader._BaseDataLoaderIter, "__init__", _hook_start)
    replace(data._utils.fetch._BaseDatasetFetcher, "__init__", lambda stock: _hook_fetcher(stock, torch))


def _hook_start(stock: Function) -> Function:
    def hook(self: Any, loader: Any) -> None:
        try:
            if loader.num_workers:
                _start_pass(self, loader)
        except Exception as error:
            contain(error)
        stock(self, loader)

    return hook


def _start_pass(iterator: Any, loader: Any) -> None:
    process: Any = multiprocessing.current_process()
    process._config.pop(_CONFIG_KEY, None)
    if not pickling.install():
        return
    if id(loader) not in _by_loader:
        key = os.getpid(), next(_numbers)
        pickling.pools[key] = pool = Pool()
        _by_loader[id(loader)] = key, pool
        weakref.finalize(loader, _by_loader.pop, id(loader), None).atexit = False
    key, iterator._stoker_pool = _by_loader[id(loader)]
    process._config[_CONFIG_KEY] = key, loader.prefetch_factor or 0
    # Each kind of iterator that has workers defines its own.
    shutdown = getattr(type(iterator), "_shutdown_workers", None)
    if shutdown is not None and not hasattr(shutdown, "_stoker_ends_pass"):
        replace(type(iterator), "_shutdown_workers", _hook_shutdown)


def _hook_shutdown(stock: Function) -> Function:
    def hook(self: Any) -> None:
        stock(self)
        # This also runs as the interpreter exits, when the module's names may have gone.
        pool = self.__dict__.pop("_stoker_pool", None)
        if pool is not None:
            pool.end_pass()

    hook._stoker_ends_pass = True  # type: ignore[attr-defined]
    return hook


def _hook_fetcher(stock: Function, torch: Any) -> Function:
    data = torch.utils.data

    def hook(self: Any, *arguments: Any, **keywords: Any) -> None:
        stock(self, *arguments, **keywords)
        try:
            if data.get_worker_info() is not None and batch_memory.pool is None:
                _start_worker(torch)
            savings.watch(self)
            is_torchs = self.collate_fn is data.default_collate or self.collate_fn is data.default_convert
            if batch_memory.pool is not None and not is_torchs:
                self.collate_fn = joining.into_batch_memory(self.collate_fn)
        except Exception as error:
            contain(error)

    return hook


def _start_worker(torch: Any) -> None:
    process: Any = multiprocessing.current_process()
    arguments = getattr(process, "_args", ())
    queue: Any = arguments[_RESULT_QUEUE] if len(arguments) > _RESULT_QUEUE else None
    queues = sys.modules.get("multiprocessing.queues")
    if _CONFIG_KEY not in process._config or queues is None or not isinstance(queue, queues.Queue):
        return
    if not pickling.install():
        return
    key, prefetched = process._config[_CONFIG_KEY]
    pool = batch_memory.pool = pickling.pools.get(key) or Pool()
    pickling.destination = queue, key
    stock_put = queue.put

    def put(*arguments: Any, **keywords: Any) -> None:
        savings.count_hand_over()
        stock_put(*arguments, **keywords)
        pool.end_batch(prefetched)

    queue.put = put
    # The last batch, before the counters are sent for the last time.
    multiprocessing.util.Finalize(None, savings.count_hand_over, exitpriority=1)
    _hook_new_shared(torch)


def _hook_new_shared(torch: Any) -> None:
    """That is where `default_collate` and its copies in other libraries get the memory that they stack into."""
    stock = torch.UntypedStorage._new_shared.__func__
    collate = getattr(torch.utils.data._utils.collate, "collate_tensor_fn", None)

    def hook(cls: type, size: Any, **keywords: Any) -> Any:
        is_plain = cls is torch.UntypedStorage and type(size) is int and size > 0 and keywords.keys() <= {"device"}
        if not is_plain or str(keywords.get("device", "cpu")) != "cpu":
            return stock(cls, size, **keywords)
        storage = batch_memory.new_storage(size)
        if storage is None:
            storage = torch.UntypedStorage(size, device="cpu")
        # Stock's is zeroed, which only torch's own function is known not to need.
        caller = sys._getframe(1).f_back
        if caller is None or caller.f_code is not getattr(collate, "__code__", None):
            ctypes.memset(storage.data_ptr(), 0, size)
        return storage

    torch.UntypedStorage._new_shared = classmethod(wrap(stock, hook))
