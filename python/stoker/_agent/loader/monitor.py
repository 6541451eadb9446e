"""Watches one loader in one process: its time, its profile, its stalls and its waits for files."""

import atexit
import multiprocessing
import os
import select
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

from ... import _native
from ..._common import run
from ..lazy.fetch import contain
from ..read_ahead.order import Order
from ..read_ahead.reader import Reader
from ..report import costs
from ..report.call_sites import CallSite, kind_of
from ..report.counters import Counters, LoaderName, counters_for
from ..report.memory import CopiedMemory
from ..report.timing import clock
from . import stalls

# Seconds between the iterating process's messages, and between its looks at whether the workers want the order.
_SEND_PERIOD = 1.0
_LOOK_PERIOD = 0.1
# A worker that is alive when the script ends is killed without notice. That is likely for a persistent one, and for
# those of a loader's first pass, so they are eager: they also send whenever they run out of indices. After this many
# such messages, each must be paid for by these seconds of work.
_FREE_MESSAGES = 32
_WORK_A_MESSAGE = 0.1
# Batches that take under these seconds would notice the agent's hooks. It takes this many to tell.
CHEAP_BATCH, CHEAP_BATCHES = 0.0005, 16
# Among the arguments of a worker's loop, in torch and in torchdata.
_INDEX_QUEUE = 2


class Setup(NamedTuple):
    """How a loader was made. Its fields are those of the channel's `Setup`."""

    workers: int
    is_persistent: bool


class Monitor:
    """The watch's threads call `sample`, `wait_for_file` and `describe`, with the innermost frame of its span."""

    def __init__(self, counters: Counters, setup: Setup, worker: int | None) -> None:
        name = counters.name
        self.counters, self.setup, self._worker = counters, setup, worker
        self.is_worker = worker is not None
        self.order = Order(name.id, name.rank)
        self.reader = Reader(name.id, self.order, setup.workers)
        # What the watch's `end` must exceed for `look` to be due.
        self.period = 0.0
        self._cpu, self._memory = clock(), None if worker is None else CopiedMemory()
        seconds, (file, line) = stalls.seconds(), name.site
        title = f"  worker {worker} (process {os.getpid()})"
        if worker is None:
            title = f"no batch for {seconds} s from {name.dataset} at {file}:{line} (process {os.getpid()})"
        stall_file = os.path.join(run.folder, f"stalled-{name.id}-{name.rank}")
        title = title.encode(errors="replace").decode()
        self.watch = _native.Watch(self, setup.workers > 0, self.is_worker, title, stall_file, seconds)
        counters.gather = self._gather
        self._cores = _native.usable_cores() if worker is None else 0
        self._has_worked, self._is_first_pass = False, name.id not in _ended
        # A loader without workers is dormant after some cheap batches in which the agent found nothing to do. Its
        # fetches are then passed straight on, until the next `look`.
        self.is_dormant = False
        # Whether batches have lately come so fast that torch's annotation of each is a cost.
        self.is_brisk = False
        # Those in a row that left `work` as it was, which changes whenever the agent does anything.
        self.cheap_batches, self.work = 0, 0.0
        self._eager_messages = 0
        # The line at which this batch was seen to wait for other threads.
        self._threads_site: CallSite | None = None

    def start_pass(self) -> None:
        self._gather()
        self.watch.restart()
        self.period = 0.0
        self.counters.starts += 1
        self.counters.facts["setup"] = {**self.setup._asdict(), "cores": self._cores}
        self.order.withdraw()

    def look(self, iterator: Any, *, is_last: bool = False) -> None:
        """In the process that iterates: after the first batch of a pass, now and then, and after the last."""
        try:
            self._gather()
            self.period, self.is_dormant = _LOOK_PERIOD, False
            if self.counters.passes:
                _ended.add(self.counters.name.id)
            if is_last and self.reader.is_on:
                self.reader.stop()
            elif not is_last:
                self.order.give_if_asked(getattr(iterator, "_sampler_iter", None))
            if is_last or perf_counter() - self.counters.sent_at > _SEND_PERIOD:
                self.counters.send()
        except Exception as error:
            contain(error)

    def count_start(self) -> None:
        """All the time since the pass began went into starting it."""
        self.watch.begin()
        self.watch.end()
        _, elapsed, _, _ = self.watch.take()
        counters = self.counters
        counters.waited += elapsed
        counters.elapsed += elapsed
        counters.starting += elapsed

    def _gather(self, is_last: bool = False) -> None:
        counters, (in_spans, elapsed, cpu, spans) = self.counters, self.watch.take()
        counters.files_read_ahead += self.reader.files_read
        self.reader.files_read = 0
        if self._memory is None:
            self.is_brisk = elapsed < spans * CHEAP_BATCH if spans >= CHEAP_BATCHES else self.is_brisk
            counters.waited += in_spans
            counters.elapsed += elapsed
            counters.cpu += cpu
            counters.starting += in_spans if self.period == 0 else 0
            return
        now = clock()
        counters.cpu, self._cpu = counters.cpu + now - self._cpu, now
        counters.busy += in_spans
        counters.batches += spans
        if copied := self._memory.look(now, is_last=is_last, is_first_pass=self._is_first_pass):
            counters.facts["copied"] = self._worker, copied

    def begin_work(self) -> None:
        """Begins a worker's batch. Its start is left out of its CPU time, since stock's is the same."""
        if not self._has_worked:
            self.watch.take()
            self._has_worked, self._cpu = True, clock()
        self.watch.begin()

    def end_batch(self) -> None:
        """It may be called again."""
        self.reader.end()
        if self.is_worker:
            self.watch.end()
        if self._threads_site is not None:
            self.counters.left["work in other threads than the one that fetches", self._threads_site] += 1
            self._threads_site = None

    def send_if_due(self, *, is_eager: bool) -> None:
        """In a worker, after a batch."""
        if perf_counter() - self.counters.sent_at > _SEND_PERIOD:
            self.counters.send()
        elif is_eager and self._eager_messages < _FREE_MESSAGES + clock() / _WORK_A_MESSAGE and not _has_indices():
            self._eager_messages += 1
            self.counters.send()

    def sample(self, innermost: FrameType, seconds: float, is_waiting_for_file: bool) -> None:
        frames, loop = costs.frames_in_loader(innermost)
        if loop is None or (loop == "_worker_loop" and not (frames and kind_of(frames[-1]) == "agent")):
            return
        call, site = costs.cost_of(frames)
        stacks = [] if call == costs.WAITING_FOR_FILES else costs.helper_threads(frames)
        counters = self.counters
        if stacks:
            self._threads_site = site or counters.name.site
        for each, where in map(costs.cost_of, stacks) if stacks else [(call, site)]:
            is_storage = is_waiting_for_file or each == costs.WAITING_FOR_FILES
            counters.profile.append((each, where or counters.name.site, seconds / (len(stacks) or 1), is_storage))

    def wait_for_file(self, innermost: FrameType, path: str, open_file: tuple[int, int, int] | None) -> None:
        self.reader.wait_for_file(innermost, path, open_file)

    def describe(self, innermost: FrameType, blocked_on: str | None) -> str:
        return stalls.describe(innermost, blocked_on, has_workers=not self.is_worker and self.setup.workers > 0)


def _has_indices() -> bool:
    """Whether this worker's next message has come. The queue's own `empty` takes ten times as long."""
    arguments = getattr(multiprocessing.current_process(), "_args", ())
    pipe = getattr(arguments[_INDEX_QUEUE], "_reader", None) if len(arguments) > _INDEX_QUEUE else None
    if pipe is None or pipe.closed:
        return False
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(0))


_by_loader: dict[str, Monitor] = {}
# The loaders that have been through a pass. A forked worker inherits this.
_ended: set[str] = set()


def monitor_for(name: LoaderName, setup: Setup, worker: int | None = None) -> Monitor:
    monitor = _by_loader.get(name.id)
    if monitor is None or monitor.setup != setup:
        monitor = _by_loader[name.id] = Monitor(counters_for(name), setup, worker)
    return monitor


# Python warns of a fork in a process that has other threads, and they must not outlive the interpreter.
os.register_at_fork(
    before=_native.pause_watches, after_in_parent=_native.resume_watches, after_in_child=_by_loader.clear
)
atexit.register(_native.pause_watches)
