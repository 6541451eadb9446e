"""Replaces a library's function with a hook that passes for it, and notices where a script has replaced one."""

import functools
import operator
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

Function = Callable[..., Any]

_AGENT = os.path.dirname(__file__) + os.sep


def wrap(stock: Function, hook: Function) -> Function:
    """Makes `hook` look like `stock`, to `pickle`, `inspect` and TorchScript alike."""
    functools.update_wrapper(hook, stock)
    hook.__prepare_scriptable__ = lambda: stock  # type: ignore[attr-defined]
    return hook


def replace(owner: Any, name: str, make_hook: Callable[[Function], Function]) -> None:
    stock = getattr(owner, name)
    setattr(owner, name, wrap(stock, make_hook(stock)))


class Originals:
    """Tells whether some functions are still their package's own, or the agent's hooks of those.

    Each path leads from `owner` to a function, as in "F.resize". One that this version lacks counts as replaced.
    """

    def __init__(self, package: str, owner: Any, *paths: str) -> None:
        self._folder = sys.modules[package].__path__[0] + os.sep
        self._owner, self._read = owner, operator.attrgetter(*paths, paths[0])
        self._functions: tuple[Any, ...] = ()

    def are_intact(self) -> bool:
        try:
            functions = self._read(self._owner)
        except AttributeError:
            return False
        if functions == self._functions:
            return True
        if are_own := all(map(self._is_own, functions)):
            self._functions = functions
        return are_own

    def _is_own(self, function: Any) -> bool:
        file: str = function.__code__.co_filename if type(function) is FunctionType else ""
        return (
            self._is_own(vars(function).get("__wrapped__"))
            if file.startswith(_AGENT)
            else file.startswith(self._folder)
        )
