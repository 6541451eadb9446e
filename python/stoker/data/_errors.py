"""The one exception, and checks of arguments."""

import operator
from collections.abc import Sequence
from typing import Any

from .. import _native


class DataError(Exception):
    r"""A bad record, a store that can't be reached, or a stalled step. Each attribute is None where it doesn't apply.

    >>> _ = Path("scores.jsonl").write_text("1\nnone\n")
    >>> try:
    ...     list(data.jsonl("scores.jsonl").load())
    ... except data.DataError as error:
    ...     error.file, error.record
    ('scores.jsonl', 2)
    """

    def __init__(self, message: str, file: str | None = None, record: int | None = None, step: str | None = None):
        super().__init__(message)
        self.file = file
        self.record = record
        self.step = step


DataError.__module__ = "stoker.data"


def whole(name: str, value: Any, least: int, most: int = 2**62) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} should be a whole number, and is {value!r}")
    number = operator.index(value)
    if not least <= number <= most:
        raise ValueError(
            f"{name} should be {f'at least {least}' if number < least else f'at most {most}'}, and is {number}"
        )
    return number


def choice(name: str, value: Any, options: Sequence[Any]) -> Any:
    if value not in options:
        raise ValueError(f"{name} should be one of {', '.join(map(repr, options))}, and is {value!r}")
    return value


def size(name: str, value: Any) -> int:
    """Bytes, from a number or from text such as "4G"."""
    if not isinstance(value, str):
        return whole(name, value, 0)
    try:
        return _native.parse_size(value)
    except ValueError as error:
        raise ValueError(f"{name} is {value!r}: {error}") from None


def key(name: str, value: Any) -> str | int | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return whole(name, value, 0)
    raise TypeError(f"{name} should be one key of a dict or one index of a tuple, and is {value!r}")


def names(name: str, value: Any) -> list[str]:
    """One name or several."""
    items = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"{name} should be a list of names, and is {value!r}")
    return items
