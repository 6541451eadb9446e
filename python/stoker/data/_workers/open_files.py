"""Gives a forked worker its own position in each file that was open. A fork alone leaves it one that all share."""

import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Iterator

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


def hint(error: BaseException) -> str:
    """For a step that has failed."""
    if not (_protected and isinstance(error, OSError) and error.errno == errno.EBADF):
        return ""
    names = " or ".join(_protected)
    return f'\nhint: workers would overwrite each other in {names}; open it with "a", or give the step where="local"'
