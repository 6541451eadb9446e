"""Replaces a library's function with a hook that passes for it."""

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
