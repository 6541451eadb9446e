"""Reads a file for the hooks that open JPEGs without Pillow."""

import os
import stat
from typing import Any

from ..._common.interruptions import let_interruptions_through
from ..read_ahead import hooks as read_ahead

MOST_FILE_BYTES = 256 << 20
# Libraries that decode in one call do so faster than a smaller file can be recorded.
SMALLEST_FILE = 8 << 10


def is_named_file(status: os.stat_result) -> bool:
    """Not a pipe, nor a file with no name, such as a `memfd`. Only its pixels may stay in the cache after the run."""
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 0


def read_file(path: Any) -> bytes | None:
    """Errors are left for the stock call to meet again. A pipe is not touched, since it can be read only once."""
    try:
        if (file := read_ahead.contents(path)) is not None:
            return file
        status = os.stat(os.fspath(path))
        if not is_named_file(status) or status.st_size > MOST_FILE_BYTES:
            return None
        descriptor = os.open(path, os.O_RDONLY)
        try:
            file = os.read(descriptor, status.st_size + 1)
        finally:
            os.close(descriptor)
    except (OSError, TypeError, ValueError) as error:
        let_interruptions_through(error)
        return None
    return file if len(file) == status.st_size else None
