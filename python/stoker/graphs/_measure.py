"""Times the ways of running a part."""

from collections.abc import Callable, Mapping
from time import perf_counter

from ._trials import Trials

_ROUNDS = 5
_ROUND_SECONDS = 0.002
_MOST_CALLS = 20


def measure(ways: Mapping[str, Callable[[], object]], trials: Trials) -> dict[str, list[float]]:
    """Seconds a call, in each round. Calls follow each other without waiting, as a script's do."""

    def timed(way: Callable[[], object], calls: int) -> float:
        trials.lane.stream.synchronize()
        start = perf_counter()
        for _ in range(calls):
            trials.call(way)
        trials.lane.stream.synchronize()
        return (perf_counter() - start) / calls

    slowest = max(timed(way, 1) for way in ways.values())
    calls = max(1, min(_MOST_CALLS, round(_ROUND_SECONDS / slowest)))
    rounds: dict[str, list[float]] = {name: [] for name in ways}
    for number in range(_ROUNDS):
        for name in list(ways)[:: -1 if number % 2 else 1]:
            rounds[name].append(timed(ways[name], calls))
    return rounds
