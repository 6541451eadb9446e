"""What the agent's work costs, and what stock's would. The gain is made of this, and slower work goes back to stock.

A *site* is one kind of call that the agent takes over in one loader. Each call is counted with the CPU time that it
took. A few are also made the stock way, and these *pairs* are shared by the loader's processes, from epoch to epoch.
"""

import json
import time
from collections.abc import Callable
from typing import Any

from .shared_log import SharedLog

# The libraries and the agent both compute with several threads.
clock = time.process_time

_FIRST_PAIRS = 4
_MOST_PAIRS = 256
# Further pairs may take this share of a process's time. Each is taken to cost at least these seconds.
_BUDGET = 0.005
_LEAST_COST = 0.002
# A site goes back to stock if it lost all but one of this many pairs in a row, by this factor. The call that comes
# second finds its input in the CPU's caches, so a smaller loss may be none.
_WINDOW = 10
_MARGIN = 1.1


def is_slower(pairs: list[tuple[float, float]]) -> bool:
    """Judges pairs of the agent's seconds and stock's. A first call or a burst of noise spoils only a few of them."""
    recent = pairs[-_WINDOW:]
    losses = sum(ours > stock * _MARGIN for ours, stock in recent)
    # One win may be a hit that pays for all the losses.
    return losses >= _WINDOW - 1 and sum(ours - stock for ours, stock in pairs[1:][-2 * _WINDOW :]) > 0


class Site:
    """Ask `is_ours` before each call, and `add` it afterwards."""

    def __init__(self, name: str, timing: "Timing") -> None:
        self.name, self._timing = name, timing
        # False while its calls are to be left to stock.
        self.is_ours = True
        # How many more calls should also be made the stock way.
        self.wanted_pairs = 0 if timing.log is None else _FIRST_PAIRS
        # Those whose stock calls have been made, and that are yet to be added.
        self.open_pairs = 0
        self.calls = 0
        self.pairs: list[tuple[float, float]] = []
        self.clear()

    def clear(self) -> None:
        """These are the fields of the channel's `SiteCounts`, since the last message."""
        self.ours = self.stock = self.untimed_size = 0.0
        self.untimed_calls = 0
        self.timings: list[tuple[float, float]] = []

    def add(self, ours: float, stock: float | None = None, size: float = 0) -> None:
        """Counts a call that took the agent `ours` seconds, and that took or would take `stock`, if that is known.
        `size` is any measure of its work, such as pixels, by which the timed calls stand for the others."""
        self.ours += ours
        self.calls += 1
        if stock is None:
            self.untimed_calls += 1
            self.untimed_size += size
            return
        self.stock += stock
        if len(self.timings) < _WINDOW:
            self.timings.append((stock, size))
        if self.wanted_pairs:
            self.wanted_pairs -= 1
            self._timing.share(self.name, ours, stock)

    def time_stock(self, function: Callable[..., Any], *arguments: Any) -> float | None:
        """The seconds of a stock call that is made only to be timed, or None if no pair is wanted."""
        if not self.wanted_pairs:
            return None
        start = clock()
        function(*arguments)
        seconds = clock() - start
        self._timing.overhead += seconds
        return seconds

    def learn(self, ours: float, stock: float) -> None:
        """Takes in a pair that any process has timed."""
        pairs = self.pairs
        pairs.append((ours, stock))
        self.wanted_pairs = min(self.wanted_pairs, max(_FIRST_PAIRS - len(pairs), 0))
        if is_slower(pairs):
            self.is_ours, self.wanted_pairs = False, 0
        elif self.is_ours and len(pairs) < 3 * _WINDOW and all(it[0] > it[1] * _MARGIN for it in pairs[-2:]):
            # A site that seems to lose is not kept waiting for the budget.
            self.wanted_pairs = max(self.wanted_pairs, _FIRST_PAIRS)


class Timing(dict[str, Site]):
    """A loader's sites in this process, by name."""

    def __init__(self, loader: str | None) -> None:
        self.log = None if loader is None else SharedLog(f"timed-{loader}")
        # Seconds that stock would not spend and that belong to no call: checks, and filling the cache.
        self.overhead = 0.0
        self._paid_until = clock()

    def __missing__(self, name: str) -> Site:
        site = self[name] = Site(name, self)
        if len(self) == 1:
            self._refresh()
        return site

    def share(self, name: str, ours: float, stock: float) -> None:
        if self.log is not None:
            self.log.append(json.dumps([name, ours, stock]) + "\n")
            self._refresh()

    def _refresh(self) -> None:
        for line in self.log.new_lines() if self.log else ():
            try:
                name, ours, stock = json.loads(line)
            except ValueError:  # A full disk cut it short.
                continue
            self[name].learn(ours, stock)

    def end_batch(self) -> None:
        """Asks for one more pair, if the budget has paid for it."""
        for each in self.values():
            each.open_pairs = 0
        now = clock()
        budget = (now - self._paid_until) * _BUDGET
        if budget < _LEAST_COST:
            return
        sites = [site for site in self.values() if site.is_ours and 0 < len(site.pairs) < _MOST_PAIRS]
        site = min((it for it in sites if not it.wanted_pairs), key=lambda it: len(it.pairs), default=None)
        if site is not None and budget >= site.pairs[-1][1]:
            self._refresh()
            self._paid_until, site.wanted_pairs = now, int(site.is_ours)
