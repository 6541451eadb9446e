"""Has the large temporaries of a fetch reuse their pages: NumPy's, torch's, Pillow's, OpenCV's and Stoker's own."""

import os
from typing import Any

from ..._native import PageReuse
from ..lazy.fetch import contain
from ..patching import Function, replace
from . import savings

_GLIBC_SETTINGS = ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_MAX_", "MALLOC_TOP_PAD_")


def install(torch: Any) -> None:
    # Whoever has tuned the allocator keeps their settings.
    if any(name in os.environ for name in _GLIBC_SETTINGS) or "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", ""):
        return
    data = torch.utils.data
    fetchers = data._utils.fetch
    replace(fetchers._BaseDatasetFetcher, "__init__", lambda stock: _hook_fetcher(stock, data.get_worker_info))
    replace(fetchers._MapDatasetFetcher, "fetch", _hook_fetch)
    replace(fetchers._IterableDatasetFetcher, "fetch", _hook_fetch)


def _hook_fetcher(stock: Function, get_worker_info: Function) -> Function:
    latest: int | None = None

    def hook(self: Any, *arguments: Any, **keywords: Any) -> None:
        nonlocal latest
        stock(self, *arguments, **keywords)
        try:
            self._stoker_pages = PageReuse(getattr(get_worker_info(), "num_workers", 1))
            if latest not in (None, id(self.dataset)):
                self._stoker_pages.start_other_work()
            latest = id(self.dataset)
        except Exception as error:
            contain(error)

    return hook


def _hook_fetch(stock: Function) -> Function:
    def hook(self: Any, possibly_batched_index: Any) -> Any:
        pages = getattr(self, "_stoker_pages", None)
        if pages is None:
            return stock(self, possibly_batched_index)
        batch = pages.call(stock, self, possibly_batched_index)
        if reused := pages.take_reused(savings.LEAST_BYTES):
            savings.count_pages(self, reused)
        return batch

    return hook
