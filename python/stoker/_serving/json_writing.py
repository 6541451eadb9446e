"""Writes a reply's JSON, with only a piece of each array as Python's lists and numbers at a time."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_PIECE = 2**13
_ENCODER = json.JSONEncoder(separators=(",", ":"))


@dataclass
class Rows:
    """A list that is made as it is written."""

    count: int
    # How many values each row has, or about that.
    width: int
    # A row may hold further `Rows`, if it is wider than a piece.
    between: Callable[[int, int], list[Any]]


def rows_of(array: Any, convert: Callable[[Any], Any] = lambda piece: piece.tolist()) -> Any:
    """Stands for `convert(array)`, which gives nested lists."""
    if array.size <= _PIECE:
        return convert(array)
    width = array.size // len(array)
    if width <= _PIECE:
        return Rows(len(array), width, lambda start, stop: convert(array[start:stop]))
    return Rows(len(array), width, lambda start, stop: [rows_of(row, convert) for row in array[start:stop]])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Rows):
        step = max(1, _PIECE // max(1, value.width))
        for start in range(0, value.count, step):
            yield "," if start else "["
            yield from _items(value.between(start, start + step))
        yield "]" if value.count else "[]"
    elif isinstance(value, list):
        yield "["
        yield from _items(value)
        yield "]"
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{_ENCODER.encode(key)}:"
            yield from _texts(item)
        yield "}"
    else:
        yield _ENCODER.encode(value)


def _items(items: list[Any]) -> Iterator[str]:
    try:
        yield _ENCODER.encode(items)[1:-1]
    except TypeError:
        # It holds `Rows`.
        for index, item in enumerate(items):
            yield "," if index else ""
            yield from _texts(item)


def encoded(value: Any) -> bytes:
    try:
        return _ENCODER.encode(value).encode()
    except TypeError:
        body = io.BytesIO()
        body.writelines(text.encode() for text in _texts(value))
        return body.getvalue()
