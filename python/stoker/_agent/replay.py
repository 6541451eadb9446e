"""The stock calls that a recipe stands for. They are made for `--verify`, for files that prove damaged, and after
a fault of the agent's."""

from collections.abc import Callable
from typing import Any, TypeVar

from .fetch import Fetch, recording

T = TypeVar("T")

# An earlier replay or None, a function, and its arguments after the earlier one's result. Closures would keep three
# times as many objects alive for each sample, and so bring on the collector's passes over all of torch.
Replay = tuple[Any, Callable[..., Any], tuple[Any, ...]]


def play(replay: Replay) -> Any:
    earlier, function, arguments = replay
    with recording(None):
        return function(*arguments) if earlier is None else function(play(earlier), *arguments)


def correction(fetch: Fetch, replay: Replay, matches: Callable[[T], bool], what: str) -> T | None:
    """The stock result, if it is this result's turn to be verified and the two differ."""
    tally = fetch.tally
    if tally is None or not tally.claim_verification():
        return None
    tally.verified += 1
    expected: T = play(replay)
    if matches(expected):
        return None
    tally.mismatches[f"a native {what} differed from stock, whose values were used", tally.name.place] += 1
    return expected
