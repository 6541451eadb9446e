"""Decides, from how a call has fared at one place in a loader, whether it is worth a look and where to cut a chain."""

from collections.abc import Sequence

# After this many calls in a row that a hit would hardly beat, the next are left alone: twice as many each time.
_CHEAP_CALLS, _FIRST_REST, _LONGEST_REST = 4, 32, 4096
# By a rest of this length, it is plain that the calls' inputs are all alike.
_SETTLED_REST = 256
# After this many hits whose work had to be done after all, and if they were most of them, a place is left alone.
_WASTED_HITS = 3
# What a hit costs beside its hashing, in seconds: once, and for each byte.
_HIT_COST, _BYTE_COST = 300e-6, 0.3e-9
_MEASURED_ONE_IN = 8
# A hit has to save this share of a call.
_LEAST_SAVING = 0.5
# A chain is cut where it saves the most for its size, among the places that save this share of the most.
_NEARLY = 0.95
# After this many inputs in a row that were never seen before, no result is kept at first sight.
MOST_BETS = 4096


def reading_cost(length: int) -> float:
    return _HIT_COST + length * _BYTE_COST


def best_cut(savings: Sequence[float], lengths: Sequence[int]) -> int:
    """The step of a chain whose result is best kept. Each saving is that of a step and all before it."""
    least = max(savings) * _NEARLY
    candidates = (at for at, saved in enumerate(savings) if saved >= least)
    return max(candidates, key=lambda at: (savings[at] / max(lengths[at], 1), at))


class History:
    """If it `keeps_all`, every call is taken to be slow, and the cache's policy is not asked."""

    def __init__(self, steps: int, *, keeps_all: bool = False) -> None:
        self.keeps_all = keeps_all
        # How many of the chain's steps may be remembered, and which one's result is offered to the cache.
        self.usable, self.cut = steps, steps - 1
        # The bytes of the latest such result and the seconds that it would save, which stand for the next one's.
        self.latest: tuple[int, float] | None = None
        self.hashing = 0.0
        self.hits = self.runs = self.unseen = self._wasted = 0
        self._cheap = self._resting = 0
        self._rest = _FIRST_REST

    def saving(self, seconds: float, length: int) -> float:
        """The seconds that a hit would save, or 0 if they are too few."""
        saved = seconds - self.hashing - reading_cost(length)
        return 1.0 if self.keeps_all else saved if saved > seconds * _LEAST_SAVING else 0

    @property
    def is_due_a_measure(self) -> bool:
        return self.latest is None or not self.latest[1] or self.runs % _MEASURED_ONE_IN == 0

    def rests(self) -> bool:
        """Whether this call is left alone. One that rests is counted."""
        if self._resting:
            self._resting -= 1
            return True
        return not self.usable

    @property
    def has_given_up(self) -> bool:
        """Whether its calls are left alone, and are likely to stay so."""
        return not self.usable or (self._resting > 0 and self._rest > _SETTLED_REST)

    def note_worth(self, *, pays: bool) -> bool:
        """Says whether that begins a rest."""
        if pays:
            self._cheap, self._rest = 0, _FIRST_REST
            return False
        self._cheap += 1
        if self._cheap >= _CHEAP_CALLS:
            self._cheap, self._resting, self._rest = _CHEAP_CALLS - 1, self._rest, min(self._rest * 2, _LONGEST_REST)
        return self._resting > 0

    def note_wasted_hit(self) -> None:
        self._wasted += 1
        if self._wasted >= _WASTED_HITS and 2 * self._wasted > self.hits and not self.keeps_all:
            self.stop_before(0)

    def note_run(self, savings: Sequence[float], lengths: Sequence[int]) -> None:
        # One place may take cheap and costly inputs in turn, such as a volume and its labels.
        is_exception = not any(savings) and self._cheap == 1 and self.latest is not None
        if is_exception:
            return
        self.cut = best_cut(savings, lengths)
        self.latest = lengths[self.cut], savings[self.cut]

    def stop_before(self, step: int) -> None:
        self.usable = min(self.usable, step)
        self.cut = min(self.cut, self.usable - 1)
