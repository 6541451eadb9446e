"""Runs an operator's probe once the stock way and once recorded, when the operator is first used."""

from typing import Any

from ... import _native
from ..lazy.fetch import Fetch, current, within
from ..report.timing import clock
from ..verify import self_check
from .declaration import OPERATORS


class _Variants(dict[str, "str | None"]):
    def __missing__(self, operator: str) -> str | None:
        # Without its library, nothing has shown that an operator is right.
        if operator not in OPERATORS:
            return None
        fetch, start = current.fetch, clock()
        self[operator] = self_check.choose(operator, OPERATORS[operator].variants, passes)
        if fetch is not None:
            fetch.timing.overhead += clock() - start
        return self[operator]


# How an operator must be computed to match the installed libraries, or None if it can't be.
variant = _Variants().__getitem__


class _Trial(Fetch):
    def engine(self) -> _native.Engine:
        return _native.Engine(None, None)


def passes(name: str, candidate: str) -> bool:
    # It imports Pillow, which the script may not have.
    from . import samples

    operator = OPERATORS[name]

    def in_trial(other: str) -> str | None:
        variants = OPERATORS[other].variants
        # A step on an array that fails its own probe is left to its library, and so must not fail this one.
        is_in_doubt = len(variants) > 1 or OPERATORS[other].takes == "array"
        return candidate if other == name else variant(other) if is_in_doubt else variants[0]

    def described() -> list[Any]:
        fetch = None if operator.takes in ("array", "file") else current.fetch
        images = [samples.noise_image(mode, operator.size, fetch) for mode in operator.modes]
        values = [value for image in images for value in operator.probe(image)]
        if current.fetch is not None and any(map(samples.was_computed_by_stock, values)):
            raise RuntimeError("the operation was not recorded")
        return [samples.describe(value) for value in values]

    trial = _Trial(None, in_trial)
    try:
        is_same = within(None, described) == within(trial, described)
        trial.close()
    except BaseException:
        trial.close()
        raise
    return is_same
