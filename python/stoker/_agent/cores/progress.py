"""Counts the script's steps. A step is a round of whatever repeats fastest: a loader, an optimizer or a fit."""

from time import perf_counter
from typing import Any

_steps, _seconds, _waited = 0, 0.0, 0.0
_taken: dict[str, Any] = {"steps": 0, "seconds": 0.0, "waited": 0.0}
_leader = ""
_last: dict[str, float] = {}
_waiting = 0.0


def tick(source: str) -> None:
    global _leader, _steps, _seconds, _waited, _waiting
    now, before = perf_counter(), _last.get(source)
    _last[source] = now
    if before is None:
        _waiting = 0.0
    elif source == _leader or before > _last.get(_leader, 0.0):
        _leader, _steps, _seconds = source, _steps + 1, _seconds + now - before
        _waited, _waiting = _waited + _waiting, 0.0


def add_wait(seconds: float) -> None:
    """For input that other threads or processes prepare."""
    global _waiting
    _waiting += seconds


def unsent() -> dict[str, Any]:
    totals = {"steps": _steps, "seconds": _seconds, "waited": _waited}
    return {name: total - _taken[name] for name, total in totals.items()}


def take(counts: dict[str, Any]) -> None:
    for name, count in counts.items():
        _taken[name] += count


def interrupt() -> None:
    """Drops the steps whose time may include a pause."""
    _last.clear()
    take(unsent())
