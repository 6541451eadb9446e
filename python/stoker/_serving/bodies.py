"""The framing, compression and size limits of HTTP bodies."""

import re
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.message import Message
from io import BufferedIOBase

from .errors import RequestError

_MOST_MIB = 256
_MOST_BYTES = _MOST_MIB * 2**20
# For the bodies that are being worked on, other than small ones.
_ROOM_BYTES = 32 * 2**20
_SMALL_BYTES = 2**14
_MOST_TRAILERS = 100
_LONGEST_LINE = 8192
_SMALLEST_TO_COMPRESS = 1024
# That of deflate.
_BEST_COMPRESSION = 1032
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class Room:
    """Makes large requests wait, unread and in order, while others fill the room. One that is larger has it alone."""

    def __init__(self) -> None:
        self._free = _ROOM_BYTES
        self._freed = threading.Condition()
        self._line = threading.Lock()

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that waits for room for so many bytes. Once it has taken some, it can only take less."""
        taken = 0

        def reserve(size: int) -> None:
            nonlocal taken
            if size < taken:
                with self._freed:
                    self._free, taken = self._free + taken - size, size
                    self._freed.notify()
            elif size > _SMALL_BYTES and not taken:
                size = min(size, _ROOM_BYTES)
                with self._line, self._freed:
                    self._freed.wait_for(lambda: self._free >= size)
                    self._free, taken = self._free - size, size

        try:
            yield reserve
        finally:
            reserve(0)


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise RequestError(f"the body should be at most {_MOST_MIB} MiB, both as sent and decompressed", 413)


def _header(headers: Message, name: str) -> str:
    return ", ".join(value.strip() for value in headers.get_all(name, ())).lower()


def header_number(headers: Message, name: str) -> int | None:
    if name not in headers:
        return None
    if not re.fullmatch("[0-9]{1,30}", text := _header(headers, name)):
        raise RequestError(f"the header {name} should be one whole number, and is {text[:100]!r}")
    return int(text)


def _exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise RequestError(f"the body ends {size - len(data)} bytes early")
    return data


def _chunks(stream: BufferedIOBase, reserve: Callable[[int], None]) -> bytes:
    body = bytearray()
    while match := re.fullmatch(rb"([0-9a-fA-F]+)[ \t]*(;.*)?\r\n", stream.readline(_LONGEST_LINE)):
        size = int(match[1], 16)
        if size == 0:
            if any(stream.readline(_LONGEST_LINE) == b"\r\n" for _ in range(_MOST_TRAILERS)):
                return bytes(body)
            break
        _check_size(len(body) + size)
        if len(body) + size > _SMALL_BYTES:
            reserve(_MOST_BYTES)
        body += _exactly(stream, size)
        if stream.read(2) != b"\r\n":
            break
    raise RequestError("the body's chunks are malformed")


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in _WINDOW_BITS:
        raise RequestError(f"Content-Encoding should be gzip or deflate, and is {encoding[:100]!r}", 415)
    decoder = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        data = decoder.decompress(body, _MOST_BYTES + 1)
    except zlib.error as error:
        raise RequestError(f"the body is not valid {encoding}: {error}") from None
    _check_size(len(data))
    if not decoder.eof or decoder.unused_data:
        raise RequestError(f"the body is not one whole {encoding} stream")
    return data


def read_body(
    stream: BufferedIOBase, headers: Message, invite: Callable[[], None], reserve: Callable[[int], None]
) -> bytes:
    """Calls `invite` once the headers are found acceptable, before it reads anything."""
    length, transfer = header_number(headers, "Content-Length"), _header(headers, "Transfer-Encoding")
    if transfer and (transfer != "chunked" or length is not None):
        raise RequestError("the request should have either Content-Length or Transfer-Encoding: chunked")
    _check_size(length or 0)
    encoding = _header(headers, "Content-Encoding")
    most = _MOST_BYTES if length is None else length * _BEST_COMPRESSION
    reserve(most if encoding in _WINDOW_BITS else length or 0)
    invite()
    body = _chunks(stream, reserve) if transfer else _exactly(stream, length or 0)
    body = _decompressed(body, encoding) if body else body
    reserve(len(body))
    return body


def compressed(body: bytes, headers: Message) -> tuple[bytes, str | None]:
    """The body of a reply to a request with these headers, and its encoding."""
    if len(body) >= _SMALLEST_TO_COMPRESS:
        for offer in _header(headers, "Accept-Encoding").replace(" ", "").split(","):
            encoding, _, weight = offer.partition(";")
            if encoding in _WINDOW_BITS and not re.fullmatch(r"q=0(\.0*)?", weight):
                encoder = zlib.compressobj(1, wbits=_WINDOW_BITS[encoding])
                return encoder.compress(body) + encoder.flush(), encoding
    return body, None
