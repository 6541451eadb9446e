"""`--verify`: compares native results with what Pillow and torchvision make of the same calls."""

from collections.abc import Callable
from typing import TypeVar

from .fetch import Fetch, stock_way

T = TypeVar("T")


def correction(fetch: Fetch | None, replay: Callable[[], T], matches: Callable[[T], bool], what: str) -> T | None:
    """The stock result, if it is this result's turn to be verified and the two differ."""
    tally = fetch.tally if fetch is not None else None
    if tally is None or not tally.claim_verification():
        return None
    tally.verified += 1
    expected = stock_way(replay)
    if matches(expected):
        return None
    tally.mismatches[f"a native {what} differed from stock, whose values were used", tally.name.place] += 1
    return expected
