"""Parses a body's JSON in memory that follows its size.

As Python's lists and numbers, JSON takes up to 30 times its own size. So a long text is parsed a window at a time, and
its lists are kept packed, as `LongList`s.
"""

import json
import pickle
import re
import reprlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from .errors import RequestError

_LONGEST_WHOLE = 2**18
_WINDOW = 2**16
# Of objects that don't fit a window, which are not packed.
_MOST_KEYS = 100_000
# Each level may parse a window in vain.
_MOST_LEVELS = 40
_SPACE = re.compile(r"[ \t\n\r]*")
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")
_SCALARS = re.compile(r'[^\[\]{}"]*,')


class Spelt(float):
    """NaN or Infinity written as such, unlike 1e999, which Python also reads as infinite."""


class LongList:
    """A list, as pieces that are unpacked one at a time."""

    def __init__(self) -> None:
        self._pieces: list[bytes | list[Any]] = []
        self._length = 0

    def extend(self, items: list[Any], is_packed: bool = False) -> None:
        if items:
            self._pieces.append(items if is_packed else pickle.dumps(items))
            self._length += len(items)

    def pieces(self) -> Iterator[list[Any]]:
        return (pickle.loads(piece) if isinstance(piece, bytes) else piece for piece in self._pieces)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.pieces())

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"[{self._length} items]"


def pieces_of(items: list[Any] | LongList) -> Iterable[list[Any]]:
    """There is at least one. An item that holds a `LongList` has a piece to itself."""
    return items.pieces() if isinstance(items, LongList) and items else [items if isinstance(items, list) else []]


def shown(value: Any) -> str:
    return "null" if value is None else reprlib.repr(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {}
    for key, value in pairs:
        if key in result:
            raise RequestError(f"the body has the key {shown(key)} twice in one object")
        result[key] = value
    return result


_DECODER = json.JSONDecoder(parse_constant=Spelt, object_pairs_hook=_without_repeats)


class _Reader:
    def __init__(self, text: str):
        self._text = text
        self._at = 0
        self._keys = 0

    def _next(self) -> str:
        """Skips space, and gives the character that follows."""
        space = _SPACE.match(self._text, self._at)
        assert space is not None
        self._at = space.end()
        return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        is_there = self._next() == character
        self._at += is_there
        return is_there

    def _check(self, is_right: bool, wanted: str) -> None:
        if not is_right:
            raise json.JSONDecodeError(f"Expecting {wanted}", self._text, self._at)

    def whole(self) -> Any:
        value = self._value(0)
        self._check(not self._next(), "the end")
        return value

    def _value(self, level: int) -> Any:
        if level > _MOST_LEVELS:
            raise RecursionError
        if self._take("["):
            return self._list(level + 1)
        if self._take("{"):
            return self._object(level + 1)
        value, self._at = _DECODER.raw_decode(self._text, self._at)
        return value

    def _object(self, level: int) -> dict[str, Any]:
        pairs: list[tuple[str, Any]] = []
        while not self._take("}"):
            self._check(not pairs or self._take(","), "',' delimiter")
            self._check(self._next() == '"', "property name enclosed in double quotes")
            key = self._value(level)
            self._check(self._take(":"), "':' delimiter")
            pairs.append((key, self._value(level)))
            self._keys += 1
            if self._keys > _MOST_KEYS:
                raise RequestError(f"the body's large objects should have at most {_MOST_KEYS} keys in all", 413)
        return _without_repeats(pairs)

    def _list(self, level: int) -> LongList:
        items = LongList()
        while not self._take("]"):
            self._check(not items or self._take(","), "',' delimiter")
            self._next()
            if piece := self._short_items():
                items.extend(piece)
            else:
                items.extend([self._value(level)], is_packed=True)
        return items

    def _short_items(self) -> list[Any]:
        """A list's next items that lie within a window. It stops before a fault, which `_value` then reports."""
        items: list[Any] = []
        window, start, end = self._text[self._at : self._at + _WINDOW], 0, 0
        try:
            while True:
                if run := _SCALARS.match(window, start):
                    found, stop = _DECODER.decode(f"[{run[0][:-1]}]"), run.end() - 1
                else:
                    item, stop = _DECODER.raw_decode(window, start)
                    found = [item]
                comma = _COMMA.match(window, stop)
                # Without what follows it, a number could be only the start of one.
                if not found or not (comma or window[stop:].lstrip().startswith("]")):
                    break
                items += found
                end = stop
                if not comma:
                    break
                start = comma.end()
        except ValueError as error:
            if run:
                # One at a time, the items before it would each cost a window.
                offset = getattr(error, "pos", 1) - 1
                message = getattr(error, "msg", str(error))
                raise json.JSONDecodeError(message, self._text, self._at + start + offset) from None
        self._at += end
        return items


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        value = _DECODER.decode(text) if len(text) <= _LONGEST_WHOLE else _Reader(text).whole()
    except RecursionError:
        raise RequestError("the body's JSON is nested too deeply") from None
    except ValueError as error:
        raise RequestError(f"the body is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise RequestError(f"the body should be a JSON object, and is {shown(value)}")
    return value
