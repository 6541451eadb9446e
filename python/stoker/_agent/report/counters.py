"""Counts what a process does for each loader, and sends it to `stoker run`."""

import multiprocessing.util
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from ..._common import run
from .call_sites import CallSite
from .timing import Timing

# Bounds the size of a message.
_MOST_REMARKS = 50
_MOST_PROFILE_SAMPLES = 200
_SUMS = (
    *("samples", "images", "cache_hits", "verified", "native", "partly_native", "waited", "elapsed"),
    *("cpu", "busy", "batches", "starts", "starting", "files_read_ahead"),
)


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
        # Brings the times up to date before each message, and is told whether it is the last.
        self.gather: Callable[[bool], None] | None = None
        # A call, its line, seconds, and whether they were spent waiting for a file. The sampler's thread appends them.
        self.profile: list[tuple[str, CallSite, float, bool]] = []
        self._clear()

    def _clear(self) -> None:
        self.samples = self.images = self.cache_hits = self.verified = 0
        self.batches = self.starts = self.files_read_ahead = 0
        self.native = self.partly_native = self.waited = self.elapsed = self.cpu = self.busy = self.starting = 0.0
        self.left: Counter[tuple[str, CallSite]] = Counter()
        self.mismatches: Counter[tuple[str, CallSite]] = Counter()
        # The fields that are not sums.
        self.facts: dict[str, Any] = {}
        self.timing.clear_counts()

    def send(self, *, wait: bool = False, is_last: bool = False) -> None:
        if self.gather is not None:
            self.gather(is_last)
        self.sent_at = perf_counter()
        for reason in self.timing.take_verdicts():
            self.left[reason, self.name.site] += 1
        counts: dict[str, Any] = {name: count for name in _SUMS if (count := getattr(self, name))}
        for name, remarks in (("left", self.left), ("mismatches", self.mismatches)):
            if remarks:
                counts[name] = [
                    {"reason": reason, "file": file, "line": line, "count": count}
                    for (reason, (file, line)), count in remarks.most_common(_MOST_REMARKS)
                ]
        profile = self.profile[:_MOST_PROFILE_SAMPLES]
        counts.update(self.facts, **self.timing.counts(), **_costs(profile))
        id_, dataset, (file, line), rank = self.name
        loader = {"id": id_, "dataset": dataset, "file": file, "line": line, "rank": rank}
        if counts and run.send({"kind": "loader", **loader, "counts": counts}, wait=wait):
            self._clear()
            del self.profile[: len(profile)]


def _costs(profile: list[tuple[str, CallSite, float, bool]]) -> dict[str, Any]:
    if not profile:
        return {}
    totals: dict[tuple[str, CallSite], float] = defaultdict(float)
    for call, site, seconds, _ in profile:
        totals[call[:200], site] += seconds
    costs = [{"call": call, "file": file, "line": line, "seconds": it} for (call, (file, line)), it in totals.items()]
    return {"costs": costs, "storage": sum(seconds for _, _, seconds, is_storage in profile if is_storage)}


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
        counters.send(wait=True, is_last=True)
