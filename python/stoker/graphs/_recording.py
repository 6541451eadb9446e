"""A captured graph, with either way of giving it new inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _native
from ._generator import Generator
from ._lane import Lane
from ._memory import LEAST_ALIGNMENT, MOST_ALIGNMENT, extent, form, stand_in
from ._outputs import Outputs
from ._unaware import Unaware

# Inductor's convention: the callee empties the list, so that it can free each input early.
Boxed = Callable[[list[Any]], Sequence[Any]]


class Code(NamedTuple):
    """Compiled work that can be captured. The lists are of positions among its inputs."""

    run: Boxed
    name: str
    device: torch.device
    tensors: list[int]
    sizes: list[int]
    # The tensors whose shapes can change.
    dynamic: list[int]
    parameters: list[int]
    mutated: list[int]
    # Whether it takes random numbers.
    draws: bool
    # Positions among its outputs: those that the script sees, and those whose values are not all defined.
    visible: set[int]
    undefined: set[int]


class Copies(NamedTuple):
    """What a replay can't use in place."""

    # The inputs that may be somewhere else on each call. The others are read where they were captured.
    loose: list[int]
    # The outputs to copy out.
    copied: set[int]


class NotPatched(Exception):
    """The driver refused a pointer, and nothing was launched."""


def _shift(tensor: torch.Tensor) -> int:
    """Libraries choose kernels by alignment, so a stand-in has the same, if Inductor would not realign it."""
    address = tensor.data_ptr()
    return address % MOST_ALIGNMENT if address % LEAST_ALIGNMENT == 0 else 0


class Recording:
    """Copies the loose inputs into fixed buffers."""

    strategy = "graph"

    def __init__(self, code: Code, lane: Lane, inputs: list[Any], copies: Copies) -> None:
        self.lane, self.loose = lane, [index for index in copies.loose if inputs[index].numel()]
        self.extents = [extent(inputs[index]) for index in self.loose]
        self.mutated = [number for number, index in enumerate(self.loose) if index in code.mutated]
        anchored = (index for index in code.tensors if index not in {*code.parameters, *copies.loose})
        self.anchors = [(index, inputs[index].data_ptr()) for index in anchored]
        # Nothing guards a gradient, or a saved tensor that a hook has replaced. A conjugate keeps its address.
        unguarded = {*copies.loose, *(index for index, _ in self.anchors if inputs[index].is_complex())}
        self.forms = [(index, form(inputs[index])) for index in unguarded]
        if any(inputs[index]._is_zerotensor() for index in code.tensors):
            raise RuntimeError("an input has no memory")
        self.generator = Generator(lane.device) if code.draws else None
        # Whatever mode the script is in now, it may be in another when it replays.
        with torch.inference_mode(False), torch.no_grad():
            self.buffers = [stand_in(inputs[index], _shift(inputs[index])) for index in self.loose]
            self.graph, self.outputs = self._capture(code, inputs, self.buffers, copies)
            self.outputs.settle()
            self.graph.instantiate()
            self._prepare(code, inputs, copies)
        self.bytes = sum(size for _, size in lane.segments(self.graph)) + self.copied_input_bytes

    def _capture(
        self, code: Code, inputs: list[Any], buffers: list[torch.Tensor], copies: Copies
    ) -> tuple[torch.cuda.CUDAGraph, Outputs]:
        arguments = list(inputs)
        for index, buffer in zip(self.loose, buffers, strict=True):
            arguments[index] = buffer
        graph, outputs = self.lane.capture(lambda: code.run(list(arguments)))
        # A saved input that is lent from its buffer need not be copied again by the backward pass.
        lendable = {*self.loose} - {*code.mutated} if self.strategy == "graph" else set()
        return graph, Outputs(outputs, arguments, copies.copied, lendable)

    def _prepare(self, code: Code, inputs: list[Any], copies: Copies) -> None:
        self.copied_input_bytes = sum(self.extents)
        self.addresses = [buffer.data_ptr() for buffer in self.buffers]

    def takes(self, inputs: list[Any]) -> bool:
        return all(form(inputs[index]) == captured for index, captured in self.forms)

    def moved(self, inputs: list[Any]) -> list[int]:
        return [index for index, address in self.anchors if inputs[index].data_ptr() != address]

    def replay(self, inputs: list[Any], *, is_trial: bool = False) -> list[Any]:
        sources = [inputs[index].data_ptr() for index in self.loose]
        self.lane.copy(list(zip(self.addresses, sources, self.extents, strict=True)))
        return self._launch(inputs, [(sources[it], self.addresses[it], self.extents[it]) for it in self.mutated])

    def _launch(self, inputs: list[Any], afterwards: list[tuple[int, int, int]]) -> list[Any]:
        # Running out of memory for the outputs must come before anything is changed.
        results = self.outputs.hand_out(inputs, afterwards)
        if self.generator is None:
            self.graph.replay()
        else:
            self.generator.replay(self.graph)
        self.lane.copy(afterwards)
        return results


class IndirectRecording(Recording):
    """Patches the graph's pointers to the loose inputs. Only one that is less aligned than it was is copied."""

    strategy = "indirect"

    def _prepare(self, code: Code, inputs: list[Any], copies: Copies) -> None:
        shifts = [_shift(inputs[index]) for index in self.loose]
        self.alignments = [shift & -shift or MOST_ALIGNMENT for shift in shifts]
        # torch's blocks are aligned to twice this, so that no other tensor can move as far as an input does.
        probes = [stand_in(buffer, shift + MOST_ALIGNMENT) for buffer, shift in zip(self.buffers, shifts, strict=True)]
        unaware = Unaware(self.lane, probes)

        def watched(arguments: list[Any]) -> Sequence[Any]:
            with unaware:
                return code.run(arguments)

        probe, _ = self._capture(code._replace(run=watched), inputs, probes, copies)
        ours, theirs = (
            self.lane.gpu.read(graph.raw_cuda_graph(), [(it.data_ptr(), extent(it)) for it in buffers], nodes)
            for graph, buffers, nodes in ((self.graph, self.buffers, set()), (probe, probes, unaware.nodes))
        )
        self.patcher = _native.Patcher(ours, self.graph.raw_cuda_graph_exec(), theirs, self.lane.segments())
        self.patcher.point([buffer.data_ptr() for buffer in self.buffers], True)
        self.buffers = []
        self.copied_input_bytes = sum(self.extents[it] for it in self._misaligned(inputs))

    def _misaligned(self, inputs: list[Any]) -> list[int]:
        return [it for it, index in enumerate(self.loose) if inputs[index].data_ptr() % self.alignments[it]]

    def replay(self, inputs: list[Any], *, is_trial: bool = False) -> list[Any]:
        addresses = [inputs[index].data_ptr() for index in self.loose]
        afterwards = []
        buffers = {it: stand_in(inputs[self.loose[it]]) for it in self._misaligned(inputs)}
        for it, buffer in buffers.items():
            source, addresses[it] = addresses[it], buffer.data_ptr()
            self.lane.copy([(addresses[it], source, self.extents[it])])
            if it in self.mutated:
                afterwards.append((source, addresses[it], self.extents[it]))
        try:
            # A trial's inputs never move, and real ones may on every call.
            self.patcher.point(addresses, is_trial)
        except RuntimeError as error:
            raise NotPatched(error) from error
        return self._launch(inputs, afterwards)
