"""A file in the run's folder, to which a loader's processes add lines, and from which they learn each other's."""

import os

from ..._common import run
from ..._common.interruptions import let_interruptions_through


class SharedLog:
    """One that can't be read or written has nothing new. It holds no descriptor, since scripts close and fork them."""

    def __init__(self, name: str) -> None:
        self._path = os.path.join(run.folder, name)
        self._bytes_read = 0

    def append(self, text: str) -> int:
        """Gives where the text ends in the file, or 0 if it could not be written."""
        try:
            with open(self._path, "ab", buffering=0) as file:
                file.write(text.encode())
                return file.tell()
        except OSError as error:
            let_interruptions_through(error)
            return 0

    def size(self) -> int:
        try:
            return os.stat(self._path).st_size
        except OSError as error:
            let_interruptions_through(error)
            return 0

    def new_lines(self) -> list[str]:
        """The whole lines that any process has added since the last call."""
        if self.size() <= self._bytes_read:
            return []
        try:
            with open(self._path, "rb") as file:
                file.seek(self._bytes_read)
                *lines, _ = file.read().split(b"\n")
        except OSError as error:
            let_interruptions_through(error)
            return []
        self._bytes_read += sum(map(len, lines)) + len(lines)
        return [line.decode(errors="replace") for line in lines]
