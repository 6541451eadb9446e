"""Brings each of the script's threads to a new size, and tells when none can be running with more.

OpenMP keeps a count for each thread, which only that thread can set. The main thread does so between two bytecodes,
and any other at its next step.
"""

import ctypes
import os
import sys
import time
from _thread import get_native_id

from . import pools

# A thread that uses less of a core than this, for this many seconds, is in no parallel operation.
_RESTING = 0.1
_LOOK = 0.005


class _Errand:
    """Runs on the main thread, as the truth test of this object. A ctypes callback would swallow KeyboardInterrupt."""

    def __init__(self) -> None:
        self.is_queued = False
        self.queue = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(
            ("Py_AddPendingCall", ctypes.pythonapi)
        )
        self.function = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)

    def send(self) -> None:
        if not self.is_queued:
            self.is_queued = True
            if self.queue(self.function, self) != 0:
                self.is_queued = False

    def __bool__(self) -> bool:
        self.is_queued = False
        follow()
        return False


_errand = _Errand()
# The most threads that may be running, and those that were ordered.
_running = _ordered = pools.wanted
# The size that each thread has taken up, or will before it computes again.
_sizes: dict[int, int] = {}
# When each thread was last looked at, and its CPU time then.
_looks: dict[int, tuple[float, float]] = {}
# Whatever has fixed its count of threads for now, with that count.
_holds: dict[object, int] = {}


def most_running() -> int:
    return _running


def begin(cores: int, threads: int) -> None:
    global _running, _ordered
    _running, _ordered = max(_running, threads), threads
    _looks.clear()
    pools.want(threads)
    pools.set_input_cores(cores)
    if not _holds:
        _errand.send()


def hold(holder: object) -> None:
    """Keeps the process at its size. That is read second, since until then it may change."""
    if holder not in _holds:
        _holds[holder] = _running
        _holds[holder] = pools.thread.size or _running


def release(holder: object) -> None:
    if _holds.pop(holder, None) is not None and not _holds and pools.thread.size != _ordered:
        follow()
        _errand.send()


def follow() -> None:
    """Resizes the calling thread."""
    threads = _ordered
    if not _holds and pools.apply(threads):
        _sizes[get_native_id()] = threads


def follow_if_behind() -> None:
    if pools.thread.size != _ordered:
        follow()


def correct() -> None:
    """Catches up with libraries that were loaded, or set by others, since the last order."""
    pools.set_input_cores()
    if not _holds and pools.has_drifted():
        _errand.send()


def after_fork() -> None:
    _errand.is_queued = False
    _sizes.clear()
    pools.after_fork()


def _is_resting(thread: int) -> bool:
    try:
        # The id of a thread's CPU clock, as the kernel makes it.
        now, used = time.monotonic(), time.clock_gettime(~thread << 3 | 6)
        then, used_then = _looks.setdefault(thread, (now, used))
        if now - then < _LOOK:
            return False
        _looks[thread] = now, used
        with open(f"/proc/self/task/{thread}/stat", "rb") as stat:
            return used - used_then < _RESTING * (now - then) and stat.read().rpartition(b")")[2].split()[0] != b"R"
    except OSError:
        return not os.path.exists(f"/proc/self/task/{thread}") and os.path.exists("/proc/self/task")


def _script_threads() -> set[int]:
    others: list[object] = getattr(sys.modules.get("threading"), "enumerate", list)() if pools.has_openmp() else []
    return {os.getpid(), *filter(None, (getattr(thread, "native_id", None) for thread in others))} - {get_native_id()}


def is_done() -> bool:
    """Whether the last order can be acknowledged."""
    global _running
    if _running > _ordered:
        if max(_holds.copy().values(), default=0) > _ordered:
            return False
        threads = _script_threads()
        for gone in _sizes.keys() - threads:
            _sizes.pop(gone, None)
        behind = [] if _holds else [thread for thread in threads if _sizes.get(thread, _running) > _ordered]
        resting = [thread for thread in behind if _is_resting(thread)]
        _sizes.update(dict.fromkeys(resting, _ordered))
        if len(resting) < len(behind):
            return False
        if os.getpid() in resting:
            pools.apply_shared(_ordered)
    _running = _ordered
    return True
