"""Runs a capturable part of a region: first plainly, and from its second call in the way that was chosen."""

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from . import _readers as readers
from . import _remembered as remembered
from ._attention_seeds import Seeds
from ._choose import choose
from ._compare import Summary, difference, summarize
from ._lane import Lane, lane_of
from ._measure import measure
from ._memory import extent, form, has_gaps, storage_start
from ._recording import Code, Copies, IndirectRecording, NotPatched, Recording
from ._remembered import Choice
from ._report import Log, Outcome
from ._trials import Trials

_MOST_SHAPES = 16
_MOST_GRAPHS = 64
# Those that hold no graph are forgotten, oldest first.
_MOST_CASES = 256
# After this many, all that could go wrong again is copied.
_MOST_HOPEFUL_RECORDINGS = 3


def _whereabouts(tensor: torch.Tensor) -> tuple[StorageWeakRef, int]:
    """The address alone would match a new tensor that happens to reuse it."""
    return StorageWeakRef(tensor.untyped_storage()), tensor.data_ptr()


def _settings() -> tuple[object, ...]:
    """Those that torch's kernels and libraries read at each call, so that a graph has them built in."""
    core = torch._C
    return (
        core._get_fp32_precision_getter("cuda", "matmul"),
        core._get_fp32_precision_getter("cuda", "conv"),
        core._get_cublas_allow_fp16_reduced_precision_reduction(),
        core._get_cublas_allow_bf16_reduced_precision_reduction(),
        core._get_cublas_allow_fp16_accumulation(),
        core._get_blas_preferred_backend(),
        core._get_cudnn_enabled(),
        core._get_cudnn_benchmark(),
        core._get_cudnn_deterministic(),
        core._get_deterministic_algorithms(),
    )


class _Case:
    """One shape, with one set of parameters and of settings. A block that is compiled once may serve many layers."""

    def __init__(self, inputs: list[Any], code: Code) -> None:
        self.is_plain = False
        self.recording: Recording | None = None
        self.recordings = 0
        # From the first call.
        self.mutated = {index: _whereabouts(inputs[index]) for index in code.mutated}
        self.patches = True
        self.watched: dict[int, StorageWeakRef] | None = None
        self.output_count = self.output_bytes = 0
        # Outputs that have outlived a call, and how often each input has moved.
        self.kept: set[int] = set()
        self.moves: Counter[int] = Counter()

    def watch(self, outputs: Sequence[Any], input_memory: set[int]) -> None:
        tensors = {at: it for at, it in enumerate(outputs) if isinstance(it, torch.Tensor)}
        tensors = {at: it for at, it in tensors.items() if storage_start(it) not in input_memory}
        self.output_count, self.output_bytes = len(outputs), sum(map(extent, tensors.values()))
        self.watched = {position: StorageWeakRef(it.untyped_storage()) for position, it in tensors.items()}

    def copies(self, inputs: list[Any], code: Code, lane: Lane) -> Copies:
        self.kept.update(position for position, memory in (self.watched or {}).items() if not memory.expired())
        self.watched = {}
        others = sorted({*code.tensors} - {*code.parameters})
        if self.recordings >= _MOST_HOPEFUL_RECORDINGS:
            return Copies(others, set(range(self.output_count)))

        def stays(index: int) -> bool:
            is_lent = self.moves[index] < 2 and storage_start(inputs[index]) in lane.lent
            return is_lent or (not self.moves[index] and self.mutated.get(index) == _whereabouts(inputs[index]))

        # The script may go on to use what it is given on another stream, which can't be seen from here.
        return Copies([index for index in others if not stays(index)], code.visible | self.kept)


class Part:
    def __init__(self, code: Code, seeds: Seeds, candidates: tuple[str, ...], log: Log) -> None:
        self.code, self.seeds, self.candidates, self.log = code, seeds, candidates, log
        self.plain = seeds.on_cpu(code.run)
        self.cases: dict[tuple[Any, ...], _Case] = {}
        self.shapes: set[tuple[Any, ...]] = set()
        self.others = sorted({*code.tensors} - {*code.parameters})
        self.outcome = Outcome()
        log.outcomes.append(self.outcome)

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        code = self.code
        if self.candidates == ("none",):
            return self.plain(inputs)
        shape = (*[inputs[it] for it in code.sizes], *[(inputs[it].shape, inputs[it].stride()) for it in code.dynamic])
        key = (shape, _settings(), *[inputs[it].data_ptr() for it in code.parameters])
        case = self.cases.get(key)
        if case is not None and case.is_plain:
            return self.plain(inputs)
        with torch.cuda.device(code.device):
            if torch.cuda.is_current_stream_capturing():
                self.log.block("the script captures it in a graph of its own")
                return code.run(inputs)
            if case is None:
                return self._first(key, inputs)
            if case.watched is not None and not self._has_aliased_mutation(inputs):
                lane = lane_of(code.device)
                with lane.lock:
                    lane.follow()
                    if (results := self._replay(case, shape, inputs, lane)) is not None:
                        inputs.clear()
                        return results
        return self.plain(inputs)

    def _first(self, key: tuple[Any, ...], inputs: list[Any]) -> Sequence[Any]:
        """Inductor and the libraries tune their kernels now, which no capture could hold."""
        case = _Case(inputs, self.code)
        input_memory = {storage_start(inputs[index]) for index in self.code.tensors}
        outputs = self.plain(inputs)
        case.watch(outputs, input_memory)
        with lane_of(self.code.device).lock:
            if len(self.cases) >= _MOST_CASES:
                del self.cases[next(key for key, it in self.cases.items() if it.recording is None)]
            self.cases.setdefault(key, case)
        return outputs

    def _has_aliased_mutation(self, inputs: list[Any]) -> bool:
        """A copy of one input would miss what is written to the other."""
        if not self.code.mutated or not self.others:
            return False
        starts = {index: storage_start(inputs[index]) for index in self.code.tensors}
        memory, changed = Counter(starts.values()), {starts[index] for index in self.code.mutated}
        if is_aliased := any(memory[starts[it]] > 1 and starts[it] in changed for it in self.others if starts[it]):
            self.log.block("an input that it changes shares memory with another")
        return is_aliased

    def _replay(self, case: _Case, shape: tuple[Any, ...], inputs: list[Any], lane: Lane) -> list[Any] | None:
        if self.seeds.all:
            inputs = list(inputs)
            self.seeds.move_to(lane.device, inputs)
        if case.recording is not None:
            if not case.recording.takes(inputs):
                self.log.block("an input is not laid out as it was in the capture, so that call ran plainly")
                return None
            held, moved = case.recording.outputs.held(), case.recording.moved(inputs)
            if not held and not moved:
                readers.wait(lane.stream, case.recording.outputs.lent_starts)
                try:
                    return case.recording.replay(inputs)
                except NotPatched as error:
                    self.log.block(f"pointers are not patched: {error}")
                    case.patches = False
            case.kept |= held
            case.moves.update(moved)
            lane.stream.synchronize()
            case.recording = None
        if not case.is_plain:
            self._decide(case, shape, inputs, lane)
        return None if case.recording is None else case.recording.replay(inputs)

    def _decide(self, case: _Case, shape: tuple[Any, ...], inputs: list[Any], lane: Lane) -> None:
        self.outcome.timings = {}
        try:
            case.recording = self._choose(case, shape, inputs, lane)
        except Exception as error:
            self.log.block(f"measuring failed: {error}")
        case.recordings += 1
        case.is_plain = case.recording is None
        outcome, recording = self.outcome, case.recording
        outcome.graphs = sum(it.recording is not None for it in self.cases.values())
        if recording is not None:
            _account(recording, lane)
            outcome.strategy = recording.strategy
            outcome.copied_input_bytes = recording.copied_input_bytes
            outcome.copied_output_bytes = recording.outputs.copied_bytes
        elif not outcome.graphs:
            outcome.strategy, outcome.copied_input_bytes, outcome.copied_output_bytes = "none", 0, 0
        lane.release_memory()
        self.log.publish()

    def _choose(self, case: _Case, shape: tuple[Any, ...], inputs: list[Any], lane: Lane) -> Recording | None:
        code, copies = self.code, case.copies(inputs, self.code, lane)
        graphs = sum(it.recording is not None for it in self.cases.values())
        if len(self.shapes | {shape}) > _MOST_SHAPES or graphs >= _MOST_GRAPHS:
            limit = f"holds {_MOST_GRAPHS} graphs" if graphs >= _MOST_GRAPHS else f"has had {_MOST_SHAPES} shapes"
            self.log.block(f"it {limit}, so it gets no more")
            return None
        self.shapes.add(shape)
        if not self._has_room(lane, case.output_bytes):
            return None
        # The bytes in the gaps would be copied back too, over whatever another stream had put there.
        if any(has_gaps(inputs[index]) for index in code.mutated):
            self.log.block("an input that it changes is not dense")
            return None
        if len(self.candidates) == 1:
            return self._record_as(self.candidates[0], case, inputs, copies, lane)
        work = code.name, shape, _settings(), copies.loose, sorted(copies.copied), self.candidates
        name = remembered.name_of(lane.device, work)
        choice = remembered.recall(name)
        if choice is not None:
            self.outcome.timings = choice.timings
            if choice.strategy == "none":
                return None
        with Trials(lane, [inputs[index] for index in code.mutated]) as trials:
            if choice is not None and choice.strategy in self.candidates:
                recording = self._record_as(choice.strategy, case, inputs, copies, lane)
            else:
                recording = self._fastest(name, case, inputs, copies, trials)
            return recording if recording and self._agrees(recording, inputs, trials) else None

    def _fastest(self, name: str, case: _Case, inputs: list[Any], copies: Copies, trials: Trials) -> Recording | None:
        strategies = self.candidates[1 : None if case.patches else 2]
        recordings = {it.strategy: it for each in strategies if (it := self._record(each, inputs, copies, trials.lane))}
        if not recordings:
            return None
        ways: dict[str, Callable[[], object]] = {"none": lambda: self.plain(list(inputs))}
        ways.update({name: functools.partial(it.replay, inputs, is_trial=True) for name, it in recordings.items()})
        rounds = measure(ways, trials)
        choice = Choice(choose(rounds), {strategy: median(times) for strategy, times in rounds.items()})
        remembered.remember(name, choice)
        self.outcome.timings = choice.timings
        return recordings.get(choice.strategy)

    def _agrees(self, recording: Recording, inputs: list[Any], trials: Trials) -> bool:
        """Whether a replay gives the outputs, the changed inputs and the random state that a plain call does."""
        code = self.code
        parameters = {storage_start(inputs[index]) for index in code.parameters}

        def summary(output: object) -> Summary:
            if isinstance(output, torch.Tensor) and storage_start(output) in parameters:
                return Summary((output.data_ptr(), form(output)))
            return summarize(output)

        def results(way: Callable[[], Sequence[Any]]) -> dict[str, Summary]:
            trials.reset()
            found = {f"output {at}": summary(it) for at, it in enumerate(way()) if at not in code.undefined}
            found |= {f"input {index}": summarize(inputs[index]) for index in code.mutated}
            return found | {"the random state": Summary(torch.cuda.get_rng_state(code.device).tolist())}

        # Work that the capture missed ran just once, and may have left the right values behind.
        trials.lane.wipe(recording.graph)
        replayed = results(lambda: recording.replay(inputs, is_trial=True))
        if name := difference(replayed, lambda: results(lambda: self.plain(list(inputs)))):
            self.log.block(f"a replay differed from a plain call, in {name}")
        return name is None

    def _record_as(self, strategy: str, case: _Case, inputs: list[Any], copies: Copies, lane: Lane) -> Recording | None:
        recording = self._record("indirect", inputs, copies, lane) if strategy == "indirect" and case.patches else None
        return recording or self._record("graph", inputs, copies, lane)

    def _record(self, strategy: str, inputs: list[Any], copies: Copies, lane: Lane) -> Recording | None:
        try:
            recording = (Recording if strategy == "graph" else IndirectRecording)(self.code, lane, inputs, copies)
        except Exception as error:
            self.log.block(f"{'capture failed' if strategy == 'graph' else 'pointers are not patched'}: {error}")
            return None
        return recording if self._has_room(lane, recording.bytes) else None

    def _has_room(self, lane: Lane, size: int) -> bool:
        if not (has_room := lane.has_room(size)):
            self.log.block("another graph would take too much of the GPU's memory")
        return has_room


def _account(recording: Recording, lane: Lane) -> None:
    lent, size = recording.outputs.lent_starts, recording.bytes

    def undo() -> None:
        lane.lent -= lent
        readers.forget(lent)
        lane.held_bytes -= size
        lane.may_have_waste = True

    lane.lent |= lent
    readers.watch(lent)
    lane.held_bytes += size
    weakref.finalize(recording, undo)
