"""Counts what a process does for each loader, and sends it to `stoker run`."""

import multiprocessing.util
import os
from collections import Counter
from time import perf_counter
from typing import Any, NamedTuple

from ..._common import run
from .call_sites import CallSite
from .timing import Timing

# Bounds the size of a message.
_MOST_REMARKS = 50


class LoaderName(NamedTuple):
    """The same in every worker and rank of a loader."""

    id: str
    dataset: str
    site: CallSite
    rank: int


class Counters:
    """Its fields are those of the channel's `Counts`, since the last message."""

    def __init__(self, name: LoaderName) -> None:
        self.name = name
        self.timing = Timing(name.id)
        self.sent_at = 0.0
        # Those that this process has seen to their end. They are not sent.
        self.passes = 0
        self._clear()

    def _clear(self) -> None:
        self.samples = self.images = self.cache_hits = self.verified = 0
        self.native = self.partly_native = self.waited = self.elapsed = 0.0
        self.left: Counter[tuple[str, CallSite]] = Counter()
        self.mismatches: Counter[tuple[str, CallSite]] = Counter()

    def send(self, *, wait: bool = False) -> None:
        self.sent_at = perf_counter()
        names = ("samples", "images", "cache_hits", "verified", "native", "partly_native", "waited", "elapsed")
        counts: dict[str, Any] = {name: count for name in names if (count := getattr(self, name))}
        for name, remarks in (("left", self.left), ("mismatches", self.mismatches)):
            if remarks:
                counts[name] = [
                    {"reason": reason, "file": file, "line": line, "count": count}
                    for (reason, (file, line)), count in remarks.most_common(_MOST_REMARKS)
                ]
        id_, dataset, (file, line), rank = self.name
        loader = {"id": id_, "dataset": dataset, "file": file, "line": line, "rank": rank}
        if counts and run.send({"kind": "loader", **loader, "counts": counts}, wait=wait):
            self._clear()


_by_loader: dict[str, Counters] = {}
# A child must not send its parent's counts again.
os.register_at_fork(after_in_child=_by_loader.clear)


def counters_for(name: LoaderName) -> Counters:
    if not _by_loader:
        # Unlike `atexit`, this also runs in the children of `multiprocessing`.
        multiprocessing.util.Finalize(None, _send_all, exitpriority=0)
    if name.id not in _by_loader:
        _by_loader[name.id] = Counters(name)
    return _by_loader[name.id]


def _send_all() -> None:
    for counters in list(_by_loader.values()):
        counters.send(wait=True)
