"""Estimates the CPU time that reused memory saves, for a loader's gain.

Stock's costs are timed once in a process, on a little fresh memory, and only after enough has been saved to matter.
"""

import functools
import mmap
import os
import weakref
from multiprocessing.reduction import DupFd
from time import thread_time
from typing import Any

from torch import UntypedStorage

from ..._common.interruptions import let_interruptions_through
from ..lazy import batch_memory
from ..lazy.fetch import contain
from ..report.timing import Timing, clock

# What is worth counting.
LEAST_BYTES = 16 << 20
_LEAST_STORAGES = 200
_TIMED_BYTES = 1 << 20

_fetcher: "weakref.ref[Any] | None" = None
_timing: Timing | None = None
_costs: dict[Any, float] = {}


class Sent:
    """By a worker, since it was last counted."""

    storages = descriptors = bytes = 0


def count_pages(fetcher: Any, reused_bytes: int) -> None:
    """The temporaries that needed no fresh pages."""
    try:
        if (timing := _timing_of(fetcher)) is not None:
            timing["reused pages"].credit(0, reused_bytes * _fresh_byte(timing, mmap.MAP_PRIVATE))
    except Exception as error:
        contain(error)


def watch(fetcher: Any) -> None:
    """A worker's latest. It is not kept, since its iterator must end when stock's would."""
    global _fetcher
    _fetcher = weakref.ref(fetcher)


def count_hand_over() -> None:
    global _timing
    if _timing is None and _fetcher is not None:
        _timing = _timing_of(_fetcher())
    timing = _timing
    if timing is None or (Sent.bytes < LEAST_BYTES and Sent.storages < _LEAST_STORAGES):
        return
    storages, descriptors, length, mapping = Sent.storages, Sent.descriptors, Sent.bytes, batch_memory.mapping_seconds
    Sent.storages = Sent.descriptors = Sent.bytes = 0
    batch_memory.mapping_seconds = 0.0
    try:
        passing = _passing_a_descriptor(timing)
        stock = storages * passing + length * _fresh_byte(timing, mmap.MAP_SHARED)
        # Fresh slabs cost about what stock's memory does.
        timing["batch memory"].credit(min(descriptors * passing + mapping, stock), stock)
    except (OSError, EOFError, RuntimeError) as error:
        # It may be short of descriptors.
        let_interruptions_through(error)


def _timing_of(fetcher: Any) -> Timing | None:
    return getattr(getattr(fetcher, "_stoker_fetch", None), "timing", None)


def _timed_once(measure: Any) -> Any:
    @functools.wraps(measure)
    def cost(timing: Timing, *arguments: int) -> float:
        if (key := (measure, *arguments)) not in _costs:
            start = clock()
            _costs[key] = min(measure(*arguments) for _ in range(2))
            timing.overhead += clock() - start
        return _costs[key]

    return cost


@_timed_once
def _fresh_byte(sharing: int) -> float:
    start = thread_time()
    with mmap.mmap(-1, _TIMED_BYTES, flags=sharing) as memory:
        memory[:: mmap.PAGESIZE] = bytes(_TIMED_BYTES // mmap.PAGESIZE)
    return (thread_time() - start) / _TIMED_BYTES


@_timed_once
def _passing_a_descriptor() -> float:
    """Both processes' part. Another thread does the sender's."""
    start = clock()
    sent = os.memfd_create("stoker-timing")
    try:
        os.ftruncate(sent, 1)
        received = DupFd(sent).detach()
    finally:
        os.close(sent)
    try:
        UntypedStorage._new_shared_fd_cpu(received, 1)  # type: ignore[attr-defined]
    finally:
        os.close(received)
    return clock() - start
