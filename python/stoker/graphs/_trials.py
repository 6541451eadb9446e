"""Extra calls of a part, which leave its inputs and the random state as they were."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from ._lane import Lane
from ._memory import extent, stand_in

_Result = TypeVar("_Result")


class Trials:
    """Puts everything back when its block ends. It draws nothing from the CPU's generator, so leaves that alone."""

    def __init__(self, lane: Lane, mutated: Sequence[torch.Tensor]) -> None:
        self.lane, self.mutated = lane, mutated
        self.saved = [stand_in(tensor) for tensor in mutated]
        self.undoing = [(a.data_ptr(), b.data_ptr(), extent(a)) for a, b in zip(mutated, self.saved, strict=True)]
        lane.copy([(copy, original, size) for original, copy, size in self.undoing])
        self.random_state = torch.cuda.get_rng_state(lane.device)

    def __enter__(self) -> "Trials":
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    def reset(self) -> None:
        self.lane.copy(self.undoing)
        torch.cuda.set_rng_state(self.random_state, self.lane.device)

    def call(self, way: Callable[[], _Result]) -> _Result:
        """The inputs are put back after every call, since a position that kept advancing could leave its table."""
        try:
            return way()
        finally:
            self.lane.copy(self.undoing)
