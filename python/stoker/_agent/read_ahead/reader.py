"""Decides when to read ahead and what. Until a loader is seen to wait for files, this only notes its indices."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from ..._common import run
from ..._common.interruptions import let_interruptions_through
from . import files, hooks
from .order import Order
from .paths import Paths, Read, open_files
from .samples import Sample, being_fetched, locate, text_of

T = TypeVar("T")

# Files that are held open for the script, and samples past the end of a batch.
_WINDOW = 64
# It stops if the typical read takes under these seconds. It also stops now and then, to see whether it is still needed.
_FAST_READ = 0.0005
_LONGEST_RUN = 20.0
# This many files in a row were read early, and then had to be read again by a library's own C code.
_MOST_FUTILE = 8
# The kernel forgets a remote file's name after about a second. So one that has waited these seconds is looked up again,
# this many samples before its turn.
_STALE = 0.5
_LOOK_UP_AHEAD = 12


class _Held(NamedTuple):
    turn: int
    asked_at: float
    file: "Future[files.Opened | None]"


class Reader:
    """The sampler's thread starts it, in the middle of a batch. So all but `begin` and `end` is done under its lock."""

    def __init__(self, loader: str, order: Order, workers: int) -> None:
        self.is_on = False
        # The data set and the indices of the batch in progress.
        self.batch: tuple[Any, list[Any]] | None = None
        self.files_read = 0
        self._paths, self._order, self._workers = Paths(loader), order, max(workers, 1)
        self._lock = threading.RLock()
        self._has_failed = False
        self._thread, self._started = 0, 0.0
        # The sample that was being fetched when it started, whose files came before the hook.
        self._first: Sample | None = None
        self._coming: deque[Any] = deque()
        self._held: dict[str, _Held] = {}
        # The place in the order of each sample that is being read for.
        self._turns: dict[Sample, int] = {}
        self._asked: dict[Read, Future[Any]] = {}
        self._descriptors: dict[str, int] | None = None
        self._turn = self._waits = self._futile = 0
        self._seconds: list[float] = []

    def _guarded(self, function: Callable[..., T], *arguments: Any) -> T | None:
        try:
            with self._lock:
                return None if self._has_failed else function(*arguments)
        except Exception as error:
            let_interruptions_through(error)
            self._has_failed, self.is_on = True, False
            hooks.remove(self)
            run.note(f"stopped reading files ahead: {error!r}")
            return None

    def begin(self, dataset: Any, indices: list[Any]) -> None:
        self.batch, self._thread = (dataset, indices), threading.get_ident()
        if self.is_on:
            self._guarded(self._begin)

    def end(self) -> None:
        batch, self.batch = self.batch, None
        if self.is_on and batch is not None:
            self._guarded(self._end)

    def wait_for_file(self, frame: FrameType, path: str, open_file: tuple[int, int, int] | None) -> None:
        """The fetching thread, at that frame, is blocked in the kernel."""
        self._guarded(self._wait_for_file, frame, Read(path, False, *(open_file or (0,))[1:]))

    def _begin(self, after: Sample | None = None) -> None:
        if (batch := self.batch) is None:
            return
        hooks.install(self)
        dataset, indices = batch
        samples = [found and found[0] for found in (locate(dataset, it) for it in indices)] if after else []
        start = samples.index(after) + 1 if after in samples else 0
        self._coming = deque([*indices[start:], *self._order.after(indices, self._workers, _WINDOW)])
        self._descriptors = None
        self._fill()

    def _end(self) -> None:
        hooks.remove(self)
        self._paths.store()
        files.close_returned()
        seconds, self._seconds = self._seconds, []
        is_slow = self._waits or (sorted(seconds)[len(seconds) // 2] > _FAST_READ if seconds else self._asked)
        self._waits = 0
        if not is_slow or perf_counter() - self._started > _LONGEST_RUN:
            self.stop()
        elif not self._coming and not self._order.is_known:
            self._drop_before(self._turn + 1)
        for table in (self._asked, self._turns):
            for key in list(table)[: -16 * _WINDOW]:
                del table[key]  # type: ignore[arg-type]

    def stop(self) -> None:
        with self._lock:
            self.is_on = False
            hooks.remove(self)
            self._coming.clear()
            self._asked.clear()
            self._drop_before(self._turn + 1)

    def _wait_for_file(self, frame: FrameType, read: Read) -> None:
        found = _sample_at(frame)
        if found is None or self.batch is None or read.path.startswith(_own_folders()):
            return
        self._waits += 1
        if not self.is_on:
            self.is_on, self._started, self._first = True, perf_counter(), found[0]
            self._order.ask()
            self._begin(found[0])
            # The batch may have ended meanwhile, unaware of the hook.
            if self.batch is None:
                hooks.remove(self)
        elif (asked := self._asked.get(Read(read.path, False))) is not None:
            self._futile += bool(read.length) and asked.done()
        elif found[0] != self._first and Read(read.path, True) not in self._asked:
            self._observe(*found, read)

    def _observe(self, sample: Sample, dataset: Any, read: Read) -> None:
        if self._paths.observe(sample, dataset, read):
            self._begin(sample)

    def _fill(self) -> None:
        dataset = self.batch and self.batch[0]
        while self._coming:
            found = locate(dataset, self._coming[0])
            # A sample that has some of its files gets the rest, which a new pattern has shown.
            if len(self._held) >= (2 * _WINDOW if found and found[0] in self._turns else _WINDOW):
                return
            self._coming.popleft()
            if found is None:
                continue
            self._turn += 1
            turn = self._turns.setdefault(found[0], self._turn)
            for read in self._paths.reads_of(*found):
                if read not in self._asked and (future := self._start(read, turn)) is not None:
                    self._asked[read] = future
                    self.files_read += 1

    def _start(self, read: Read, turn: int) -> "Future[Any] | None":
        if read.length:
            if self._descriptors is None:
                self._descriptors = open_files()
            descriptor = self._descriptors.get(read.path)
            return None if descriptor is None else self._submit(files.read_part, descriptor, read.offset, read.length)
        if not read.is_hooked and self._futile >= _MOST_FUTILE:
            return self._submit(files.look_up, read.path)
        future = self._submit(files.read, read.path, keep=read.is_hooked)
        if read.is_hooked:
            self._held[read.path] = _Held(turn, perf_counter(), future)
        return future

    def _submit(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> "Future[T]":
        def timed() -> T:
            start = perf_counter()
            result = function(*arguments, **keywords)
            self._seconds.append(perf_counter() - start)
            return result

        return files.submit(timed)

    def _drop_before(self, turn: int) -> None:
        """Closes what the script has passed by."""
        for path in [path for path, held in self._held.items() if held.turn < turn]:
            self._asked.pop(Read(path, True), None)
            files.submit(lambda future: files.close(future.result()), self._held.pop(path).file)
        while self._turns and next(iter(self._turns.values())) < turn:
            del self._turns[next(iter(self._turns))]

    def _look_up_again(self, turn: int) -> None:
        now = perf_counter()
        for path, held in self._held.items():
            if held.turn <= turn + _LOOK_UP_AHEAD and now - held.asked_at > _STALE:
                self._held[path] = held._replace(asked_at=now)
                files.submit(files.look_up, path)

    def _claim(self, path: str, frame: FrameType) -> "Future[files.Opened | None] | None":
        files.close_returned()
        turn, _, future = self._held.pop(path, (0, 0, None))
        if future is not None:
            self._asked.pop(Read(path, True), None)
            self._drop_before(turn)
            self._look_up_again(turn)
            self._fill()
        elif not path.startswith(_own_folders()) and (found := _sample_at(frame)) is not None:
            self._observe(*found, Read(path, True))
        return future

    def take(self, path: Any) -> files.Opened | None:
        """The file that the script is about to open, if it has been read and has not changed since."""
        name = text_of(path)
        if name is None or threading.get_ident() != self._thread:
            return None
        future = self._guarded(self._claim, name, sys._getframe(1))
        opened = None if future is None else future.result()
        if opened is None or self._guarded(files.is_current, name, opened):
            return opened
        self.give_back(opened)
        return None

    def give_back(self, opened: files.Opened) -> None:
        self._guarded(files.submit, files.close, opened._replace(contents=None))


def _own_folders() -> tuple[str, ...]:
    return "/proc/", run.folder, run.settings["cache_folder"] or run.folder


def _sample_at(frame: FrameType) -> tuple[Sample, Any] | None:
    fetched = being_fetched(frame)
    return None if fetched is None else locate(*fetched)
