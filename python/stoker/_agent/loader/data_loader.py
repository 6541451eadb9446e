"""Hooks `DataLoader`: names each loader, times the wait for it, and records during its fetches."""

import hashlib
import multiprocessing
import operator
import os
import weakref
from sys import modules
from time import perf_counter
from typing import Any

from ..lazy.fetch import Fetch, contain, current, engine
from ..libraries import probing
from ..patching import Function, replace
from ..report import call_sites
from ..report.counters import Counters, LoaderName, counters_for
from ..verify.verifier import Verifier
from . import temporaries

# A process's `_config` is copied to each child that `multiprocessing` starts, whether forked or spawned.
_CONFIG_KEY = "stoker_loader"
# Seconds between messages.
_PERIOD = 1.0
# A worker that is alive when the script ends is killed without notice. That is likely for a persistent one, and for
# those of a loader's first pass, so they are eager: they send often, and after each of their first batches.
_EAGER_PERIOD = 0.005
_FIRST_BATCHES = 64

# Kept beside the loaders, which scripts copy and pickle.
_made_at: dict[int, list[call_sites.CallSite]] = {}
_names: dict[int, LoaderName] = {}


def install(torch: Any) -> None:
    temporaries.install(torch)
    data = torch.utils.data
    replace(data.DataLoader, "__init__", _hook_constructor)
    iterator = data.dataloader._BaseDataLoaderIter
    replace(iterator, "__init__", _hook_start)
    replace(iterator, "_reset", _hook_reset)
    replace(iterator, "__next__", _hook_next)
    fetchers = data._utils.fetch
    replace(fetchers._BaseDatasetFetcher, "__init__", lambda stock: _hook_fetcher(stock, data.get_worker_info))
    replace(fetchers._MapDatasetFetcher, "fetch", _hook_fetch)
    replace(fetchers._IterableDatasetFetcher, "fetch", _hook_fetch)


def _watch(loader: Any) -> list[call_sites.CallSite]:
    key = id(loader)
    if key not in _made_at:
        _made_at[key] = call_sites.callers() or [("<unknown>", 0)]
        weakref.finalize(loader, _forget, key).atexit = False
    return _made_at[key]


def _forget(key: int) -> None:
    _made_at.pop(key, None)
    _names.pop(key, None)


def _name(loader: Any) -> LoaderName:
    """Loaders are told apart by the calls that made them, and then by order among those that are alive. So a loader
    that is made anew for each epoch is reported as one."""
    callers = _watch(loader)
    name = _names.get(id(loader))
    if name is None:
        dataset = type(loader.dataset).__name__
        site = hashlib.sha256(ascii((callers, dataset)).encode()).hexdigest()[:16]
        taken = {other.id for other in list(_names.values())}
        free = next(f"{site}-{index}" for index in range(len(taken) + 1) if f"{site}-{index}" not in taken)
        name = _names[id(loader)] = LoaderName(free, dataset, callers[0], 0)
    return name._replace(rank=os.getpid())


def _config() -> dict[str, Any]:
    return multiprocessing.current_process()._config  # type: ignore[attr-defined, no-any-return]


def _hook_constructor(stock: Function) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            _watch(self)
        except Exception as error:
            contain(error)
        stock(self, *arguments, **keywords)

    return hook


class _Clock:
    """The time since an iterator last gave a batch or, before its first, since it was started."""

    __slots__ = ("counters", "first", "last")

    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        self.last, self.first = perf_counter(), True


def _hook_start(stock: Function) -> Function:
    def hook(self: Any, loader: Any) -> None:
        try:
            name = _name(loader)
            counters = counters_for(name)
            # Plain values, so that a child without the agent can unpickle them.
            _config()[_CONFIG_KEY] = tuple(name), bool(loader.persistent_workers or not counters.passes)
            self._stoker_clock = _Clock(counters)
            if loader.num_workers and ("PIL.Image" in modules or "cv2" in modules):
                engine().hold_transient_cache()
        except Exception as error:
            contain(error)
        stock(self, loader)

    return hook


def _hook_reset(stock: Function) -> Function:
    def hook(self: Any, loader: Any, first_iter: bool = False) -> None:
        clock = getattr(self, "_stoker_clock", None)
        if clock is not None and not clock.first:
            clock.last, clock.first = perf_counter(), True
        stock(self, loader, first_iter)

    return hook


def _hook_next(stock: Function) -> Function:
    def hook(self: Any) -> Any:
        clock = getattr(self, "_stoker_clock", None)
        if clock is None:
            return stock(self)
        start, period = perf_counter(), 0.0
        try:
            batch = stock(self)
            # The end of an epoch, or an error, is reported at once.
            period = _PERIOD
            return batch
        except StopIteration:
            clock.counters.passes += 1
            raise
        finally:
            counters, end = clock.counters, perf_counter()
            if clock.first:
                start, clock.first = clock.last, False
            counters.waited += end - start
            counters.elapsed += end - clock.last
            clock.last = end
            if end - counters.sent_at > period:
                counters.send()

    return hook


class _LoaderFetch(Fetch):
    counters: Counters
    verifier: Verifier

    def __init__(
        self, counters: Counters, collate: Function, *, batched: bool, in_worker: bool, is_eager: bool
    ) -> None:
        super().__init__(counters, probing.variant)
        self.in_worker = in_worker
        # Without Pillow or OpenCV there is nothing to record, and cheap loaders would notice the rest of the hook.
        self.dormant = False
        self.stock_collate, self.batched = collate, batched
        self.samples = 0
        self.period, self.first_batches = (_EAGER_PERIOD, _FIRST_BATCHES) if is_eager else (_PERIOD, 0)
        self.ended, self.took = perf_counter(), float("inf")
        self.verifier.refresh()

    def collate(self, data: Any) -> Any:
        self.collating = True
        self.samples = 1 if not self.batched else len(data) if type(data) is list else -1
        return self.stock_collate(data)

    def count(self, index: Any, start: float) -> None:
        """Ends a batch, whether or not it could be made."""
        counters, samples = self.counters, self.samples
        if samples < 0:  # `__getitems__` may return any container.
            samples = operator.length_hint(index)
        counters.samples += samples
        self.samples, self.collating = 0, False
        met_images = bool(self.origins)
        if met_images:
            self.finish(samples)
        if self.in_worker:
            self.ended = perf_counter()
            self.took = self.ended - start
            self.first_batches -= 1
            if met_images or self.first_batches >= 0 or self.ended - counters.sent_at > self.period:
                counters.send()


def _hook_fetcher(stock: Function, get_worker_info: Function) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> None:
        stock(self, *arguments, **keywords)
        try:
            if _CONFIG_KEY in _config():
                (name, is_eager), batched = _config()[_CONFIG_KEY], self.auto_collation
                counters, in_worker = counters_for(LoaderName(*name)), get_worker_info() is not None
                fetch = _LoaderFetch(counters, self.collate_fn, batched=batched, in_worker=in_worker, is_eager=is_eager)
                self._stoker_fetch = fetch
                fetch.dormant = batched and not in_worker and type(self).__name__ == "_MapDatasetFetcher"
                if not fetch.dormant:
                    self.collate_fn = fetch.collate
        except Exception as error:
            contain(error)

    return hook


def _hook_fetch(stock: Function) -> Function:
    def hook(self: Any, possibly_batched_index: Any) -> Any:
        fetch = getattr(self, "_stoker_fetch", None)
        if fetch is None:
            return stock(self, possibly_batched_index)
        if fetch.dormant:
            if "PIL.Image" not in modules and "cv2" not in modules and type(possibly_batched_index) is list:
                fetch.counters.samples += len(possibly_batched_index)
                return stock(self, possibly_batched_index)
            fetch.dormant, self.collate_fn = False, fetch.collate
        start = 0.0
        if fetch.in_worker:
            start = perf_counter()
            # A worker that rests for longer than it works is well ahead of training.
            fetch.spare_time = start - fetch.ended > fetch.took
        outer, verifier = current.fetch, fetch.verifier
        try:
            try:
                current.fetch = None if verifier.differs and verifier.is_off else fetch
                batch = stock(self, possibly_batched_index)
                if fetch.origins:
                    fetch.settle()
            except BaseException:
                # The script may catch this and go on using its tensors, which need memory once the guards are down.
                fetch.compute_tensors()
                raise
            finally:
                current.fetch = outer
                fetch.count(possibly_batched_index, start)
        except BaseException:
            fetch.close()
            raise
        if verifier.failure is not None:
            failure, verifier.failure = verifier.failure, None
            raise failure
        return batch

    return hook
