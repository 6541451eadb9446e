"""The threads that open and read files early, and what they hand over.

Filling the kernel's cache is not enough: on a network file system `open` and `close` each wait for the server too, and
many drop a file's pages when it is opened. So the script is given the descriptor itself, which is closed here later.
"""

import io
import os
import signal
import stat
import sys
import time
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

_THREADS = 32
# A larger file may well be read only in part.
_MOST_BYTES = 16 << 20
_MOST_KEPT_BYTES = 1 << 20
_MOST_LENT = 128
# Seconds. A file that changed more recently could change again within one tick of its file system's clock.
_SETTLED = 3

_open: Any = io.open
_pool: ThreadPoolExecutor | None = None
_lent: list[tuple["weakref.ref[io.FileIO]", "Opened"]] = []


class Opened(NamedTuple):
    descriptor: int
    status: os.stat_result
    # If the file is small, and has settled.
    contents: bytes | None


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _block_signals() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def submit(function: Callable[..., Any], *arguments: Any) -> "Future[Any]":
    global _pool
    if _pool is None:
        _pool = ThreadPoolExecutor(_THREADS, "stoker-read-ahead", _block_signals)
    return _pool.submit(function, *arguments)


def stop_threads() -> None:
    global _pool
    pool, _pool = _pool, None
    if pool is not None:
        pool.shutdown()


os.register_at_fork(before=stop_threads)


def read(path: str, *, keep: bool) -> Opened | None:
    """Errors are left for the script's own call to meet. A pipe or a device is not opened."""
    try:
        before = os.stat(path)
        if not stat.S_ISREG(before.st_mode) or before.st_size > _MOST_BYTES:
            return None
        descriptor = os.open(path, os.O_RDONLY)
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        contents = os.pread(descriptor, before.st_size, 0)
        # Reading may have dropped the kernel's copy of the attributes, and this brings it back.
        status = os.fstat(descriptor)
        has_room = descriptor < os.sysconf("SC_OPEN_MAX") // 2
        if keep and has_room and _version(status) == _version(before):
            is_kept = (
                0 < len(contents) == status.st_size <= _MOST_KEPT_BYTES and status.st_mtime < time.time() - _SETTLED
            )
            return Opened(descriptor, status, contents if is_kept else None)
    with suppress(OSError):
        os.close(descriptor)
    return None


def contents(opened: Opened) -> bytes:
    return opened.contents or os.pread(opened.descriptor, opened.status.st_size, 0)


def read_part(descriptor: int, offset: int, length: int) -> None:
    with suppress(OSError):
        os.pread(descriptor, min(length, _MOST_BYTES), offset)


def look_up(path: str) -> None:
    with suppress(OSError, ValueError):
        os.stat(path)


def close(opened: Opened | None) -> None:
    with suppress(OSError):
        # The script may have closed it, and opened something else under its number.
        if opened is not None and os.path.samestat(os.fstat(opened.descriptor), opened.status):
            os.close(opened.descriptor)


def is_current(path: str, opened: Opened) -> bool:
    """Whether the path still leads to that file, unchanged."""
    try:
        return _version(os.stat(path)) == _version(opened.status)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def can_lend() -> bool:
    """A file object that doesn't own its descriptor gives no `ResourceWarning`, so those must be ignored."""
    filters = (it for it in warnings.filters if issubclass(ResourceWarning, it[2]) and it[1] is None and it[3] is None)
    return len(_lent) < _MOST_LENT and next(filters, ("default",))[0] == "ignore"


def lend(opened: Opened, name: Any, mode: str, *options: Any) -> Any:
    """What `open(name, mode, -1, *options)` gives, over a descriptor that outlives it."""
    # Left to choose a size, older versions ask the server whether the file is a terminal.
    size = opened.status.st_blksize if sys.version_info < (3, 14) and opened.status.st_blksize > 1 else -1
    file: Any = _open(opened.descriptor, mode, size, *options, closefd=False)
    raw = getattr(file, "buffer", file).raw
    raw.name = name
    _lent.append((weakref.ref(raw), opened._replace(contents=None)))
    return file


def close_returned() -> None:
    for entry in [it for it in _lent if (raw := it[0]()) is None or raw.closed]:
        _lent[:] = [it for it in _lent if it is not entry]
        submit(close, entry[1])
