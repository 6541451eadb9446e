"""Decides, from how a call has fared at one place in a loader, whether to hash it and where to cut a chain.

Nothing repeats in a first epoch, so a call whose inputs seem never to repeat can't simply be given up. A sample of its
inputs is still hashed, picked by their sketch. The same ones are picked in the next epoch, so one repeat will tell.
"""

from collections.abc import Sequence

# After this many inputs in a row that no process had seen, only the sample is hashed.
PATIENCE = 128
SAMPLED_ONE_IN = 16
# When this many of the sample in a row were repeats, the other inputs are taken to repeat too.
_TRUST = 4
# After this many calls in a row that a hit would hardly beat, the next ones are not hashed: twice as many each time.
_CHEAP_CALLS, _LONGEST_REST = 4, 4096
# What a hit costs beside its hashing, in seconds: once, and for each byte.
_HIT_COST, _BYTE_COST = 60e-6, 0.25e-9
# A hit has to save this share of a call.
_LEAST_SAVING = 0.3
# A chain is cut where it saves the most for its size, among the places that save this share of the most.
_NEARLY = 0.95


def reading_cost(length: int) -> float:
    return _HIT_COST + length * _BYTE_COST


def best_cut(savings: Sequence[float], lengths: Sequence[int]) -> int:
    """The step of a chain whose result is best kept. Each saving is that of a step and all before it."""
    least = max(savings) * _NEARLY
    candidates = (at for at, saved in enumerate(savings) if saved >= least)
    return max(candidates, key=lambda at: (savings[at] / max(lengths[at], 1), at))


class History:
    def __init__(self, steps: int, *, keeps_all: bool = False) -> None:
        self.keeps_all = keeps_all
        # How many of the chain's steps may be remembered, and which one's result is offered to the cache.
        self.usable, self.cut = steps, steps - 1
        self.hits = 0
        self._unseen = self._repeats_in_sample = 0
        self._cheap = self._resting = 0
        self._rest = 32

    def saving(self, seconds: float, hashing: float, length: int) -> float:
        """The seconds that a hit would save, or 0 if they are too few."""
        saved = seconds - hashing - reading_cost(length)
        return 1.0 if self.keeps_all else saved if saved > seconds * _LEAST_SAVING else 0

    def rests(self) -> bool:
        """Whether this call is not even sketched. One that rests is counted."""
        if self._resting:
            self._resting -= 1
            return True
        return not self.usable

    @property
    def is_sampling(self) -> bool:
        return self._unseen >= PATIENCE

    @property
    def is_trusted(self) -> bool:
        return self._repeats_in_sample >= _TRUST

    def note_input(self, *, repeats: bool, is_sampled: bool) -> None:
        self._unseen = 0 if repeats else self._unseen + 1
        if is_sampled:
            self._repeats_in_sample = self._repeats_in_sample + 1 if repeats else 0

    def note_worth(self, *, pays: bool) -> None:
        self._cheap = 0 if pays else self._cheap + 1
        if self._cheap >= _CHEAP_CALLS:
            self._cheap, self._resting, self._rest = _CHEAP_CALLS - 1, self._rest, min(self._rest * 2, _LONGEST_REST)

    def stop_before(self, step: int) -> None:
        self.usable = min(self.usable, step)
        self.cut = min(self.cut, self.usable - 1)
