"""Hands the files that were read ahead to those who open them. The hooks are in place only during a slow fetch."""

import builtins
import io
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import torch

from ..patching import Function, wrap
from . import files

T = TypeVar("T")

_READ_MODES = ("rb", "br", "r", "rt")


class Source(Protocol):
    def take(self, path: Any) -> files.Opened | None: ...
    def give_back(self, opened: files.Opened) -> None: ...


_stock_open = io.open
_source: Source | None = None
# An owner, the name of its function, the stock function, and the hook.
_replaced: list[tuple[Any, str, Function, Function]] = []


def use_file(path: Any, function: Callable[[files.Opened], T]) -> T | None:
    """For the agent's own reading. Gives None if the file has not been read ahead."""
    source = _source
    opened = None if source is None else source.take(path)
    if source is None or opened is None:
        return None
    try:
        return function(opened)
    finally:
        source.give_back(opened)


def contents(path: Any) -> bytes | None:
    return None if _source is None else use_file(path, files.contents)


def _lent(
    file: Any, mode: Any = "r", buffering: Any = -1, encoding: Any = None, errors: Any = None, newline: Any = None
) -> Any:
    source = _source
    if (
        source is None
        or type(mode) is not str
        or mode not in _READ_MODES
        or type(buffering) is not int
        or buffering != -1
    ):
        return None
    if (encoding is None and "b" not in mode and sys.flags.warn_default_encoding) or not files.can_lend():
        return None
    if (opened := source.take(file)) is None:
        return None
    try:
        return files.lend(opened, os.fspath(file), mode, encoding, errors, newline)
    except (TypeError, ValueError, LookupError):
        # The stock call will refuse these arguments too.
        source.give_back(opened)
        return None


def _open(*arguments: Any, **keywords: Any) -> Any:
    is_plain = 0 < len(arguments) <= 2 and keywords.keys() <= {"mode", "buffering", "encoding", "errors", "newline"}
    is_plain = is_plain or (2 < len(arguments) <= 6 and not keywords)
    file = _lent(*arguments, **keywords) if is_plain and not (len(arguments) == 2 and "mode" in keywords) else None
    return _stock_open(*arguments, **keywords) if file is None else file


wrap(_stock_open, _open)


def _hook_read_file(stock: Function) -> Function:
    """torchvision's operator, since a hook on its Python function would move that one's warning."""

    def read_file(*arguments: Any, **keywords: Any) -> Any:
        file = contents(arguments[0]) if len(arguments) == 1 and not keywords and type(arguments[0]) is str else None
        return torch.frombuffer(bytearray(file), dtype=torch.uint8) if file else stock(*arguments, **keywords)

    return wrap(stock, read_file)


def install(source: Source) -> None:
    """Does nothing while another loader's are in place."""
    global _source
    if _source is not None:
        return
    _source = source
    if builtins.open is io.open is _stock_open:
        _replaced.extend((module, "open", _stock_open, _open) for module in (builtins, io))
    if "torchvision.io.image" in sys.modules and (stock := vars(torch.ops.image).get("read_file")) is not None:
        _replaced.append((torch.ops.image, "read_file", stock, _hook_read_file(stock)))
    for owner, name, _, hook in _replaced:
        setattr(owner, name, hook)


def remove(source: Source | None) -> None:
    global _source
    if _source is source:
        for owner, name, stock, hook in _replaced:
            if getattr(owner, name) is hook:
                setattr(owner, name, stock)
        _replaced.clear()
        _source = None


os.register_at_fork(after_in_child=lambda: remove(_source))
