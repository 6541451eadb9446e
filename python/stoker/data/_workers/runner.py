"""Runs a pipeline's Python steps and iterables, in the training process or in a worker."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence, Sequence
from typing import Any

import numpy

from .._frameworks.objects import private_copy
from .._plan.holdings import Holdings
from .._plan.steps import Step
from . import open_files, seeding
from .generators import Generators, entropy, hook_new_generators, restore
from .tracebacks import describe

_DROPPED = object()


def _get(sample: Any, on: Any) -> Any:
    has_field = (
        on in sample if isinstance(sample, Mapping) else isinstance(sample, tuple | list) and on in range(len(sample))
    )
    if not has_field:
        what = f"a dict with the keys {list(sample)}" if isinstance(sample, Mapping) else f"a {type(sample).__name__}"
        raise LookupError(f"the sample has no field {on!r}: it is {what}")
    return sample[on]


def _with(sample: Any, on: Any, value: Any) -> Any:
    if isinstance(sample, Mapping):
        return {**sample, on: value}
    return (tuple if isinstance(sample, tuple) else list)([*sample[:on], value, *sample[on + 1 :]])


def _items(result: Any) -> list[Any]:
    if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
        raise TypeError(f"flat_map() needs a list of samples or a generator, and got {type(result).__name__}")
    return [private_copy(item) for item in result] if isinstance(result, Iterator) else list(result)


def _refusing_arrays(transform: Any) -> Callable[[Any], Any]:
    """Most of torchvision's v2 transforms hand a NumPy array back untouched."""

    def checked(value: Any) -> Any:
        if (result := transform(value)) is value and isinstance(value, numpy.ndarray):
            hint = "hint: use the operators of stoker.data.image, or put v2.ToPILImage() first in a v2.Compose"
            raise TypeError(f"torchvision's transform does nothing to a NumPy array\n{hint}")
        return result

    return checked


def _sides(image: Any) -> list[tuple[int, ...]]:
    """Each height and width that it may have, whichever axis its channels are on."""
    if hasattr(image, "height") and hasattr(image, "width"):
        return [(image.height, image.width)]
    shape = tuple(getattr(image, "shape", ()))
    return [shape[at : at + 2] for at in range(len(shape) - 1)]


def _keeping_size(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def checked(image: Any) -> Any:
        before = _sides(image)
        after = _sides(result := function(image))
        # The channels are the shortest axis.
        if before and after and max(before, key=min) not in after:
            raise ValueError(
                "the step has keeps_geometry=True, but changed the image's size\n"
                "hint: leave out on=, and move the boxes and masks in the step"
            )
        return result

    return checked


def _action(step: Step, is_followed: bool) -> Callable[[Any], Any]:
    function: Callable[[Any], Any] = step.function
    if type(function).__module__.startswith("torchvision.transforms.v2"):
        function = _refusing_arrays(function)
    on = step.on
    if step.role == "fetch":
        return (lambda index: private_copy(step.function[index])) if is_followed else step.function.__getitem__
    if step.role == "filter":
        return lambda sample: sample if function(sample if on is None else _get(sample, on)) else _DROPPED
    if step.role == "flat_map":
        return lambda sample: _items(function(sample))
    if step.keeps_geometry and step.targets:
        function = _keeping_size(function)
    return function if on is None else lambda sample: _with(sample, on, function(_get(sample, on)))


class Runner:
    def __init__(self, steps: Sequence[Step], iterables: Sequence[Any] = (), board: Any = None) -> None:
        """A worker has a `board`, where it shows which step and sample it is at."""
        self.steps = steps
        self.iterables = iterables
        self.is_worker = board is not None
        self.board: MutableSequence[int] = board or [0, 0]
        self.generators: dict[int, Generators] = {}
        # The seeded steps that have not run since their generators were found.
        self.untried: set[int] = set()
        # Those that have had their call with generators as the script left them.
        self.rehearsed: set[int] = set()
        # The open files of each step. A worker flushes them after each call, since it may be ended at any time.
        self.files: dict[int, list[Any]] = {}
        self.one_thread = threading.Lock()

    def adopt(self, generators: dict[int, Generators]) -> None:
        self.generators, self.untried = generators, set(generators)
        if generators:
            hook_new_generators()

    def prepare_fork(self) -> None:
        """Flushes the steps' files, or each worker would write what the script has buffered."""
        for id, step in enumerate(self.steps):
            if step.is_python and step.place in (None, "process"):
                self.files[id] = (Holdings(step.function) if step.pure else self.generators[id].holdings).files
                open_files.flush(self.files[id])

    def for_worker(self, board: Any) -> "Runner":
        runner = Runner(self.steps, board=board)
        runner.adopt(self.generators)
        runner.files = {id: open_files.to_flush_in_worker(files) for id, files in self.files.items()}
        return runner

    def run(self, ids: list[int], seeds: list[int], samples: list[Any]) -> Iterator[Any]:
        """Yields for each sample `(None, result)`, or the step that stopped it and any error; and then the times.

        `seeds` has for each sample a seed for each step, and then its own.
        """
        steps = [self.steps[id] for id in ids]
        is_seeded = not all(step.pure for step in steps)
        # The training loop draws from the same generators.
        outer = seeding.save() if is_seeded and not self.is_worker else None
        own = [it for id in ids if outer and id in self.generators for it in self.generators[id].save()]
        plan = [(at, id, _action(steps[at], at + 1 < len(ids)), not steps[at].pure) for at, id in enumerate(ids)]
        times, board, clock, stride = [0] * len(ids), self.board, time.perf_counter_ns, len(ids) + 1
        # Pure steps may be on several threads, and may not be written for that.
        is_shared = not is_seeded and not all(step.volatile for step in steps)
        try:
            if is_seeded:
                seeding.seed_on_import()
            with self.one_thread if is_shared else contextlib.nullcontext():
                for index in range(len(samples)):
                    sample, samples[index], board[1] = samples[index], None, index
                    stop: tuple[int, str | None] | None = None
                    for at, id, action, seeded in plan:
                        board[0] = id + 1
                        if seeded:
                            numbers = seeds[index * stride + at], seeds[index * stride + stride - 1]
                            self._seed(id, *numbers)
                        started = clock()
                        try:
                            try:
                                is_first = id in self.untried
                                sample = self._try(id, action, sample, numbers) if is_first else action(sample)
                            finally:
                                if self.is_worker and self.files.get(id):
                                    open_files.flush(self.files[id])
                        except Exception as error:
                            stop = id, describe(error)
                            break
                        times[at] += clock() - started
                        if sample is _DROPPED:
                            stop = id, None
                            break
                    yield stop or (None, sample)
        finally:
            board[0], entropy.seed = 0, None
            if self.is_worker:
                open_files.flush_output()
            if outer is not None:
                seeding.stop_seeding_on_import()
                seeding.restore(outer)
                restore(own)
        yield times

    def _seed(self, id: int, of_step: int, of_sample: int) -> None:
        seeding.seed(of_step)
        entropy.seed, entropy.drawn = of_step, 0
        self.generators[id].seed(of_sample)

    def _try(self, id: int, action: Callable[[Any], Any], sample: Any, seeds: tuple[int, int]) -> Any:
        """A step's first call. If it makes a generator and keeps it, that is seeded and the call is made again.

        So it is if the step may build a value from its generators, which are then left unseeded for this call.
        """
        generators = self.generators[id]
        is_rehearsal = bool(generators.unseeded) and id not in self.rehearsed
        if is_rehearsal:
            restore(generators.unseeded)
        result = action(private_copy(sample))
        self.untried.discard(id)
        if is_rehearsal:
            self.rehearsed.add(id)
            generators.build_properties()
        has_new = generators.find_new()
        if self.is_worker:
            self.files[id] = open_files.to_flush_in_worker(generators.holdings.files)
        if not has_new and not is_rehearsal:
            return result
        self._seed(id, *seeds)
        return action(sample)

    def iterate(self, source: int, seed: int) -> "_Pass":
        return _Pass(self.iterables[source], seed)


class _Pass:
    """One pass over an iterable. Between `enter` and `leave`, the global generators are its own."""

    def __init__(self, iterable: Any, seed: int) -> None:
        self.iterable = iterable
        self.seed = seed
        self.items: Iterator[Any] | None = None
        self.own: tuple[Any, ...] = ()
        self.outer: tuple[Any, ...] = ()

    def enter(self) -> Iterator[Any]:
        self.outer = seeding.save()
        if self.items is None:
            seeding.seed(self.seed)
            seeding.seed_on_import()
            is_factory = callable(self.iterable) and not isinstance(self.iterable, Iterable)
            self.items = (item for item in (self.iterable() if is_factory else self.iterable))
        else:
            seeding.restore(self.own)
        return self.items

    def leave(self) -> None:
        seeding.stop_seeding_on_import()
        self.own = seeding.save()
        seeding.restore(self.outer)
