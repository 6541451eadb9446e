"""The files that calls read, and which arrays came from them: only those may have entries that outlive the run."""

import io
import os
import pathlib
import stat
import weakref
from collections import deque
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch

from ... import _native
from ..report import call_sites
from .library import Refused
from .memory import is_array, leaves, span_of

# A larger file is not hashed.
MOST_FILE_BYTES = 256 << 20


class Contents:
    """Stands for bytes that a call reads. They are hashed only if the call is looked up, and again before it is kept.

    The `label` tells them from others at a glance, and is no part of a key.
    """

    __slots__ = ("digest", "is_on_disk", "label")

    def __init__(self, label: object, digest: Callable[[], bytes], *, is_on_disk: bool) -> None:
        self.label, self.digest, self.is_on_disk = label, digest, is_on_disk


def path_of(source: Any) -> str | None:
    return str(source) if type(source) is str or type(source) is pathlib.PosixPath else None


def version_of(status: os.stat_result) -> tuple[int, ...]:
    """It changes with every write to a file, whatever is done to the time of modification."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_open_file(descriptor: int, accepts: Callable[[bytes], bool] | None = None) -> bytes:
    """`accepts` is given the file's first bytes."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= MOST_FILE_BYTES:
        raise Refused("the file is too large, or is not a plain one")
    if accepts is not None and not accepts(os.pread(descriptor, 16, 0)):
        raise Refused("the file may refer to others")
    return _native.digest_file(descriptor, 0, status.st_size)


def _check_is_file(path: str) -> None:
    # Opening a pipe would wake its writer.
    if not os.path.isfile(path):
        raise Refused("there is no such file")


def file_at(path: str, accepts: Callable[[bytes], bool] | None = None) -> Contents:
    def digest() -> bytes:
        _check_is_file(path)
        # The agent's `open` has the files that were read ahead. A script's might lead anywhere.
        is_ours = type(open) is FunctionType and call_sites.is_agents(open.__code__)
        with (open if is_ours else io.FileIO)(path, "rb") as file:
            # Decoders go by the suffix too.
            return digest_open_file(file.fileno(), accepts) + os.fsencode(os.path.splitext(path)[1])

    # A file in memory, or one that is reached through a descriptor, may never have been on a disk.
    return Contents(path, digest, is_on_disk=not path.startswith(("/dev/", "/proc/")))


def part_of(file: Any, start: int, length: int) -> Contents | None:
    """Of a `BytesIO`, or of what `open(path, "rb")` gave. The file's position stays where it is."""
    if type(file) is io.BufferedReader and type(file.raw) is io.FileIO:
        label = file.name, start
        return Contents(
            label, lambda: _native.digest_file(file.fileno(), start, length), is_on_disk=type(file.name) is not int
        )
    if type(file) is not io.BytesIO:
        return None
    # Unlike `getbuffer`, this copies nothing that the file shares with its first value.
    part = np.frombuffer(file.getvalue(), np.uint8)[start : start + length]
    return Contents(_glance(part), lambda: _native.digest([span_of(part)]), is_on_disk=False)


def all_of(file: Any) -> Contents | None:
    if type(file) is io.BytesIO:
        return part_of(file, 0, len(file.getvalue()))
    if type(file) is not io.BufferedReader or type(file.raw) is not io.FileIO or not file.seekable():
        return None
    return Contents(file.name, lambda: digest_open_file(file.fileno()), is_on_disk=type(file.name) is not int)


def _glance(array: Any) -> tuple[Any, ...]:
    """The shape, and a few of the values."""
    if isinstance(array, np.ndarray):
        return array.shape, array.flat[:: array.size // 13 + 1].tobytes()
    try:
        with torch._C.DisableTorchFunctionSubclass():
            return _glance(array.numpy())
    except (TypeError, RuntimeError):
        return ()


def sketch(values: Any) -> bytes:
    """A hash that equal arguments share, for a small part of the cost of one of their contents."""
    glances: list[object] = []
    for value in leaves(values):
        kind = type(value)
        if kind is Contents:
            glances.append(value.label)
        elif kind is bytes:
            glances.append(value[:: len(value) // 13 + 1])
        elif kind is str or kind is int or kind is float or kind is slice:
            glances.append(value)
        elif is_array(value):
            glances.append(_glance(value))
    return _native.digest([ascii(glances)])


# The arrays that the latest calls made from files on disk.
_from_disk: "deque[weakref.ref[Any]]" = deque(maxlen=16)


def note_from_disk(result: Any) -> None:
    _from_disk.extend(weakref.ref(it) for it in leaves(result) if is_array(it))


def is_from_disk(data: Any) -> bool:
    """Whether all the `data` is files on disk, or views of what remembered calls made from such files."""
    found = False
    for value in leaves(data):
        if type(value) is Contents:
            if not value.is_on_disk:
                return False
            found = True
        elif is_array(value):
            if not _is_view_of_result(value):
                return False
            found = True
        elif type(value) is bytes:
            return False
    return found


def _is_view_of_result(array: Any) -> bool:
    results = [result for reference in reversed(list(_from_disk)) if (result := reference()) is not None]
    if any(result is array for result in results):
        return True
    address, length = span_of(array)
    return any(start <= address and address + length <= start + size for start, size in map(span_of, results))
