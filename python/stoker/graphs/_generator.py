"""Has a replay draw from the state that the GPU's generator has when it is called.

A graph draws from the state that it was captured with, and `graphsafe_set_state` gives the generator another.
"""

import torch


def _position(generator: torch.Generator) -> tuple[int, int]:
    return generator.initial_seed(), generator.get_offset()


class Generator:
    """Make it just before the capture."""

    def __init__(self, device: torch.device) -> None:
        self.current = torch.cuda.default_generators[device.index]
        self.captured = self.current.graphsafe_get_state()

    def replay(self, graph: torch.cuda.CUDAGraph) -> None:
        own, wanted = _position(self.captured), _position(self.current)
        # If they are one state, they differ only because another thread has just drawn from it.
        if wanted != own and _position(self.captured) == own:
            self._move(*wanted)
        graph.replay()
        if (offset := self.captured.get_offset()) != wanted[1] and _position(self.current) == wanted:
            self.current.set_offset(offset)
            self._move(*own)

    def _move(self, seed: int, offset: int) -> None:
        self.captured.manual_seed(seed).set_offset(offset)
