"""A FUSE file system that shows a folder, and waits before each operation as a network's would.

`slow_file_system.py FOLDER MOUNT MILLISECONDS`. It has libfuse's defaults: names and attributes are remembered for a
second, and a file's pages are dropped whenever it is opened.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid")
TIMES = ("st_atime", "st_mtime", "st_ctime")


class Slow:
    use_ns = True

    def __init__(self, folder: str, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds

    def _after_waiting(self, path: str) -> str:
        time.sleep(self.seconds)
        return self.folder + path

    def getattr(self, path: str, fh: int | None = None) -> dict[str, Any]:
        status = os.stat(self._after_waiting(path))
        return {it: getattr(status, it) for it in FIELDS} | {it: getattr(status, f"{it}_ns") for it in TIMES}

    def readdir(self, path: str, fh: int) -> list[Any]:
        """With each name's type, as NFS gives it."""
        entries = os.scandir(self._after_waiting(path))
        return [".", "..", *((it.name, {"st_mode": it.stat().st_mode}, 0) for it in entries)]

    def open(self, path: str, flags: int) -> int:
        return os.open(self._after_waiting(path), os.O_RDONLY)

    def read(self, path: str, size: int, offset: int, fh: int) -> bytes:
        time.sleep(self.seconds)
        return os.pread(fh, size, offset)

    def flush(self, path: str, fh: int) -> int:
        time.sleep(self.seconds)
        return 0

    def release(self, path: str, fh: int) -> int:
        time.sleep(self.seconds)
        os.close(fh)
        return 0


@contextmanager
def mounted(folder: Path, milliseconds: float) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as mount:
        command = [sys.executable, __file__, str(folder.absolute()), mount, str(milliseconds)]
        with subprocess.Popen(command) as server:
            try:
                while not os.path.ismount(mount):
                    if server.poll() is not None:
                        raise SystemExit("error: could not mount a FUSE file system\nhint: install fuse3 and mfusepy")
                    time.sleep(0.05)
                yield Path(mount)
            finally:
                # The server ends with its mount.
                if subprocess.run(["fusermount3", "-quz", mount], check=False).returncode:
                    server.terminate()


if __name__ == "__main__":
    import mfusepy

    # From 3.12, libfuse serves only 10 requests at a time unless it is told otherwise. A network has no such limit.
    threads = {"max_threads": 256} if (mfusepy.fuse_version_major, mfusepy.fuse_version_minor) >= (3, 12) else {}
    slow = Slow(sys.argv[1], float(sys.argv[3]) / 1e3)
    mfusepy.FUSE(slow, sys.argv[2], foreground=True, ro=True, max_idle_threads=256, **threads)
