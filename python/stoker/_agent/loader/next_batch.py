"""Leaves out the annotation that `DataLoader` makes for torch's profiler while none is running.

That takes a third of the time of the cheapest batches, which pays for the agent's own hooks on them.
"""

from typing import Any

from ..patching import Function, replace

# All that the versions of `__next__` which do only this refer to.
_NAMES = {
    *("torch", "autograd", "profiler", "record_function", "_profile_name"),
    *("_sampler_iter", "_reset", "_next_data", "_num_yielded"),
    *("_dataset_kind", "_DatasetKind", "Iterable", "_IterableDataset_len_called", "_dataset", "_num_workers"),
    *("warnings", "warn"),
}


def install(torch: Any) -> None:
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    names = getattr(getattr(iterator.__next__, "__code__", None), "co_names", ())
    if set(names) == _NAMES and hasattr(torch.autograd.profiler, "_is_profiler_enabled"):
        replace(iterator, "__next__", lambda stock: _without_annotation(stock, torch))


def _without_annotation(stock: Function, torch: Any) -> Function:
    profiler = torch.autograd.profiler
    annotation, is_profiled, dispatch_modes = (
        profiler.record_function,
        torch._C._autograd._profiler_enabled,
        torch._C._len_torch_dispatch_stack,
    )

    def __next__(self: Any) -> Any:
        monitor = getattr(self, "_stoker_monitor", None)
        if monitor is None or not (monitor.is_dormant or monitor.is_brisk):
            return stock(self)
        is_watched = profiler._is_profiler_enabled or is_profiled() or dispatch_modes()
        if is_watched or profiler.record_function is not annotation:
            return stock(self)
        if self._sampler_iter is None or self._IterableDataset_len_called is not None:
            return stock(self)
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    return __next__
