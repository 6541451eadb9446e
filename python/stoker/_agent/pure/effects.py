"""Notices what a call does beside giving its result, which a hit would leave undone."""

import logging
import random
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ..lazy.fetch import Fetch, current, within


class _Thread(threading.local):
    # What the call that is being watched has said.
    said: list[object] | None = None
    # The fetch that it was made from.
    fetch: Fetch | None = None


_thread = _Thread()
_make_record: Callable[..., logging.LogRecord] | None = None


class _Listener:
    """Stands for the pattern of a warnings filter, and matches nothing."""

    def __init__(self, said: list[object]) -> None:
        self.match = said.append


def _listen_to_loggers() -> None:
    global _make_record
    stock = logging.getLogRecordFactory()

    def make_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        if _thread.said is not None:
            _thread.said.append(arguments)
        return stock(*arguments, **keywords)

    logging.setLogRecordFactory(_make_record := make_record)


def listening(said: list[object], function: Callable[..., Any], *arguments: Any) -> Any:
    """Makes a stock call, outside the fetch, and adds its warnings and log records to `said`.

    A warning counts even if it is ignored. `catch_warnings` would show again those that were to be shown once.
    """
    if _make_record is None:
        _listen_to_loggers()
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    entry = ("default", _Listener(said), Warning, None, 0)
    try:
        _thread.said, _thread.fetch = said, current.fetch
        filters.insert(0, entry)
        return within(None, function, *arguments)
    finally:
        _thread.said = _thread.fetch = None
        if entry in filters:
            filters.remove(entry)


def surrounding_fetch() -> Fetch | None:
    """The current one, or that of the call which is being watched."""
    return current.fetch or _thread.fetch


def generator_states() -> tuple[Any, ...]:
    """Of Python's, torch's and NumPy's global random generators."""
    # NumPy imports this module when it is first used.
    module = sys.modules.get("numpy.random")
    state = module and module.get_state(legacy=False)
    numpy_state = state and (
        state["has_gauss"],
        [it.tobytes() if hasattr(it, "ndim") else it for it in state["state"].values()],
    )
    return random.getstate(), torch.get_rng_state().numpy().tobytes(), numpy_state
