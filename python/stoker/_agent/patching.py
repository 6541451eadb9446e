"""A module for each library, or part of one, that the agent hooks. `watcher.HOOKS` says when each is installed."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wrap(stock: Function, hook: Function) -> Function:
    """Makes `hook` look like `stock`, to `pickle`, `inspect` and TorchScript alike."""
    functools.update_wrapper(hook, stock)
    hook.__prepare_scriptable__ = lambda: stock  # type: ignore[attr-defined]
    return hook


def replace(owner: Any, name: str, make_hook: Callable[[Function], Function]) -> None:
    stock = getattr(owner, name)
    setattr(owner, name, wrap(stock, make_hook(stock)))
