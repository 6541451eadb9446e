"""Gives a forked worker its own position in each file that was open. A fork alone leaves it one that all share."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator

# By descriptor, device and inode.
Positions = dict[tuple[int, int, int], int]

# Those that say how a file is read and written, and not how it was found or made.
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_SYNC | os.O_DIRECT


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
            own = os.open(f"/proc/self/fd/{descriptor}", fcntl.fcntl(descriptor, fcntl.F_GETFL) & _KEPT_FLAGS)
            os.lseek(own, before[file], os.SEEK_SET)
        except OSError:
            # A step that uses it gets an error, and not another worker's bytes.
            own = os.open(os.devnull, os.O_PATH)
        os.dup2(own, descriptor, os.get_inheritable(descriptor))
        os.close(own)
