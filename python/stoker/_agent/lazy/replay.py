"""The stock calls that a recipe stands for. They are made to check it, for files that prove damaged, and after a fault
of the agent's."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..report.timing import clock
from ..verify.verifier import Origin
from .fetch import within

T = TypeVar("T")

# An earlier replay, a list of them or None; a function; and its arguments after the earlier results. Closures would
# keep three times as many objects alive for each sample, and so bring on the collector's passes over all of torch.
Replay = tuple[Any, Callable[..., Any], tuple[Any, ...]]


# Pillow's cores, which no replayed call changes, by the id of their replay. That is held too, so its id is not reused.
Shared = dict[int, tuple[Replay, Any]]
# The CPU time of each call, in the same way. Stock makes a call once, however many results follow from it.
Seconds = dict[int, tuple[Any, float]]


class _Untimed:
    seconds = 0.0


def untimed(function: Callable[..., T], *arguments: Any) -> T:
    """Does a part of a replay that stock has no need of, and which so must not count as stock's time."""
    start, result = clock(), function(*arguments)
    _Untimed.seconds += clock() - start
    return result


def play(replay: Replay, shared: Shared | None = None, seconds: Seconds | None = None) -> Any:
    # No step that autocast changes is recorded under it.
    with torch._C._DisableAutocast():
        result = within(None, _play, replay, shared, {} if seconds is None else seconds)
    return result.copy() if shared and id(replay) in shared else result


def _play(replay: Replay, shared: Shared | None, seconds: Seconds) -> Any:
    """Behind a call with several inputs, cores are always shared, so that each is made once."""
    if shared is not None and id(replay) in shared:
        return shared[id(replay)][1]
    earlier, function, arguments = replay
    if type(earlier) is list:
        shared = {} if shared is None else shared
        inputs = [_play(each, shared, seconds) for each in earlier]
    else:
        inputs = [] if earlier is None else [_play(earlier, shared, seconds)]
    start = clock() - _Untimed.seconds
    result = function(*inputs, *arguments)
    seconds[id(replay)] = replay, max(clock() - _Untimed.seconds - start, 0)
    if shared is not None and type(result).__name__ == "ImagingCore":
        shared[id(replay)] = replay, result
    return result


def modes_are_active() -> bool:
    """Whether something, such as a default device or a tracer, is watching or changing every tensor operation."""
    return bool(torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack())


def correction(origin: Origin, replay: Replay, matches: Callable[[T], bool], what: str) -> T | None:
    """The stock result, if this one is due to be checked and the two differ, or if its loader has differed before."""
    verifier = origin.verifier
    if verifier is None or not verifier.may_want(origin):
        return None
    # Under other settings than those that it was recorded with, it is the replay that would be wrong.
    uses_torch = what == "tensor" or "Gaussian blur" in origin.steps
    if uses_torch and (modes_are_active() or origin.default_dtype is not torch.get_default_dtype()):
        return None
    # An image's further views share the calls that they have in common. `--verify` would so hold a whole batch's.
    if origin.checks and origin.replayed is None and not verifier.wanted:
        origin.replayed = {}
    return verifier.correction(origin, lambda: play(replay, origin.replayed, origin.stock_seconds), matches, what)
