"""Takes a snapshot of the stream that Pillow has opened.

Python's own files can be read in any order. In any other stream, such as a member of a `.tar.gz`, going back may
decompress everything before it again. So those are only read forwards, from where Pillow would start too.
"""

import io
import os
from typing import Any

from ...._common.interruptions import let_interruptions_through, let_signals_through
from ..jpeg_files import MOST_FILE_BYTES, is_named_file

_CHUNK_BYTES = 256 << 10
_END_OF_PNG = b"\xaeB`\x82"


class FileContents(io.BytesIO):
    """The bytes of a file on disk."""


class Tee:
    """Passes reads on, and keeps what they gave."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.parts: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        # It may be moved, so the parts are of no use.
        self.parts.append(b"")
        return getattr(self.stream, name)

    def read(self, *size: int) -> Any:
        self.parts.append(self.stream.read(*size))
        return self.parts[-1]

    def contents(self) -> bytes | None:
        return b"".join(self.parts) if all(type(part) is bytes and part for part in self.parts) else None


def _unbuffered(stream: Any) -> Any:
    return stream.raw if type(stream) in (io.BufferedReader, io.BufferedRandom) else stream


def is_builtin(stream: Any) -> bool:
    return type(_unbuffered(stream)) in (io.FileIO, io.BytesIO, FileContents)


def is_on_disk(stream: Any) -> bool:
    """Any other object may have downloaded or decrypted what it gives."""
    raw = _unbuffered(stream)
    if type(raw) is FileContents:
        return True
    return type(raw) is io.FileIO and not raw.closed and is_named_file(os.fstat(raw.fileno()))


def contents(stream: Any, *, is_png: bool, offset: int) -> bytes | None:
    """All of the file, whose pixels Pillow would read from `offset`. The stream is left where Pillow leaves it, since
    a script may read on: in a PNG, that is before the last chunk's checksum."""
    try:
        if is_builtin(stream):
            return _read_whole(stream, is_png)
        # Further on, the start has left the stream's buffer.
        if offset >= io.DEFAULT_BUFFER_SIZE:
            return None
        stream.seek(0)
        return _read_png(stream) if is_png else _read_forwards(stream)
    except Exception as error:
        # A stream that runs other code than Python's own may raise anything, and Pillow will meet that again.
        (let_interruptions_through if is_builtin(stream) else let_signals_through)(error)
        return None


def _read_whole(stream: Any, is_png: bool) -> bytes | None:
    length = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if length > MOST_FILE_BYTES or len(file := stream.read(length)) != length:
        return None
    if is_png:
        chunk = 8
        while chunk < length and file[chunk + 4 : chunk + 8] != b"IEND":
            chunk += 12 + int.from_bytes(file[chunk : chunk + 4], "big")
        stream.seek(min(chunk + 8, length))
    return file  # type: ignore[no-any-return]


def _read_forwards(stream: Any) -> bytes | None:
    parts, length = [], 0
    while part := stream.read(_CHUNK_BYTES):
        parts.append(part)
        length += len(part)
        if length > MOST_FILE_BYTES:
            return None
    return b"".join(parts)


def _read_png(stream: Any) -> bytes | None:
    parts, length = [stream.read(8)], 8
    while len(start := stream.read(8)) == 8:
        if start == b"\0\0\0\0IEND":
            return b"".join([*parts, start, _END_OF_PNG])
        rest = int.from_bytes(start[:4], "big") + 4
        length += 8 + rest
        if length > MOST_FILE_BYTES:
            return None
        parts += start, stream.read(rest)
    return None
