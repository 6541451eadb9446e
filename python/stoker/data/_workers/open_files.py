"""Gives a forked worker its own position in each file that was open. A fork alone leaves it one that all share.

Also empties the buffers of the files that steps write, which a fork would copy and a worker's end would lose.
"""

import contextlib
import errno
import fcntl
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

# By descriptor, device and inode.
Positions = dict[tuple[int, int, int], int]

# Those that say how a file is read and written, and not how it was found or made.
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_SYNC | os.O_DIRECT
# The names of the files that this worker may only read, though the script may write them too.
_protected: list[str] = []


def _readable_files() -> Iterator[tuple[int, int, int]]:
    """Files that are only written, and the script's output, keep one position, so that no write lands on another."""
    files = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # It has been closed.
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if stat.S_ISREG(status.st_mode):
                files[descriptor] = (status.st_dev, status.st_ino), flags
    outputs = [files[descriptor][0] for descriptor in (1, 2) if descriptor in files]
    for descriptor, (file, flags) in files.items():
        if flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_PATH and file not in outputs:
            yield descriptor, *file


def positions() -> Positions:
    """Taken before the fork, since the script reads on, and a buffered file trusts the position that it last saw."""
    found = {}
    for file in _readable_files():
        with contextlib.suppress(OSError):  # It has been closed, or has no position.
            found[file] = os.lseek(file[0], 0, os.SEEK_CUR)
    return found


def open_anew(before: Positions) -> None:
    for file in before.keys() & _readable_files():
        descriptor = file[0]
        try:
            link, flags = f"/proc/self/fd/{descriptor}", fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS
            # It may be a log, and from positions of their own the workers would write over each other's lines.
            if flags & (os.O_ACCMODE | os.O_APPEND) == os.O_RDWR and before[file] >= os.fstat(descriptor).st_size:
                flags &= ~os.O_ACCMODE
                _protected.append(os.readlink(link))
            own = os.open(link, flags)
            os.lseek(own, before[file], os.SEEK_SET)
        except OSError:
            # A step that uses it gets an error, and not another worker's bytes.
            own = os.open(os.devnull, os.O_PATH)
        os.dup2(own, descriptor, os.get_inheritable(descriptor))
        os.close(own)


def _is_compressed(file: Any) -> bool:
    return type(file).__module__ in ("gzip", "bz2", "lzma")


def _buffers(files: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each that is open for writing through a buffer, and the stream of bytes under it."""
    for file in files:
        stream = file.buffer if isinstance(file, io.TextIOWrapper) else file
        is_buffered = isinstance(stream, io.BufferedWriter | io.BufferedRandom) or _is_compressed(stream)
        if is_buffered and not stream.closed and stream.writable():
            yield file, stream


def flush(files: Iterable[Any]) -> None:
    for file, _ in _buffers(files):
        file.flush()


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _refuse_writing(_: Any) -> NoReturn:
    raise OSError('workers can\'t share a compressed file\nhint: write a plain one, or give the step where="local"')


def to_flush_in_worker(files: Iterable[Any]) -> list[Any]:
    """Writing to a compressed one becomes an error, since each worker has only a copy of its compressor."""
    found = list(_buffers(files))
    for _, stream in found:
        if _is_compressed(stream):
            stream.write, stream.flush = _refuse_writing, lambda: None
    return [file for file, _ in found]


def hint(error: BaseException) -> str:
    """For a step that has failed."""
    if not (_protected and isinstance(error, OSError) and error.errno == errno.EBADF):
        return ""
    names = " or ".join(_protected)
    return f'\nhint: workers would overwrite each other in {names}; open it with "a", or give the step where="local"'
