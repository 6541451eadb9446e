"""The stock calls that a recipe stands for. They are made to check it, for files that prove damaged, and after a fault
of the agent's."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..verify.verifier import Origin
from .fetch import within

T = TypeVar("T")

# An earlier replay, a list of them or None; a function; and its arguments after the earlier results. Closures would
# keep three times as many objects alive for each sample, and so bring on the collector's passes over all of torch.
Replay = tuple[Any, Callable[..., Any], tuple[Any, ...]]


def play(replay: Replay) -> Any:
    # No step that autocast changes is recorded under it.
    with torch._C._DisableAutocast():
        return within(None, _play, replay)


def _play(replay: Replay, shared: dict[int, Any] | None = None) -> Any:
    """Behind a call with several inputs, results are kept in `shared`, so that each call is made once."""
    if shared is not None and id(replay) in shared:
        return shared[id(replay)]
    earlier, function, arguments = replay
    if type(earlier) is list:
        shared = {} if shared is None else shared
        result = function(*[_play(each, shared) for each in earlier], *arguments)
    else:
        result = function(*arguments) if earlier is None else function(_play(earlier, shared), *arguments)
    if shared is not None:
        shared[id(replay)] = result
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
    return verifier.correction(origin, lambda: play(replay), matches, what)
