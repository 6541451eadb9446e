"""Looks a call up, or makes it and offers its result to the cache.

A call is a *chain* of steps, usually of one. Each step has a key, which covers the data and every step up to it.
"""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ... import _native
from ..._common.interruptions import let_interruptions_through
from ..lazy.fetch import Fetch, contain, current
from ..lazy.replay import modes_are_active
from ..report.timing import clock
from . import effects, sources
from .describing import Arguments, Result
from .history import SAMPLED_ONE_IN, History, best_cut, reading_cost
from .identity import Identity
from .library import Library, Refused
from .memory import bytes_in
from .restoring import restore
from .trial import NEW, Trial, note_miss

# A larger result is not kept.
MOST_RESULT_BYTES = 1 << 30
# A call's first hits are compared with stock: this many, or fewer if they would take longer than these seconds.
_CHECKED_HITS, _CHECKING_SECONDS = 4, 0.1
_MOST_HISTORIES = 256


class Step(NamedTuple):
    # All that decides its result beside the call's data: other arguments, and the object whose method it is.
    settings: Any
    # Makes the stock call, given the result of the step before.
    run: Callable[[Any], Any]


class Stopwatch:
    """CPU time, with that of the threads that a call starts; but no more than has passed, since others run too."""

    def __init__(self) -> None:
        self._cpu, self._wall = clock(), time.perf_counter()

    def seconds(self) -> float:
        return min(clock() - self._cpu, time.perf_counter() - self._wall)


class Call:
    """One of a library's functions, under the name that the report uses. `stock` is where its code starts."""

    def __init__(self, name: str, library: Library, *stock: Any) -> None:
        self.name, self.library, self.stock = name, library, frozenset(stock)
        self.identity = Identity(name, library)
        self._histories: dict[Any, History] = {}

    def fetch(self) -> Fetch | None:
        """The fetch in which this call may be remembered now."""
        fetch = current.fetch
        if fetch is None or not fetch.timing[self.name].is_ours or modes_are_active() or torch._C._is_tracing():
            return None
        return fetch if _native.Store(fetch.engine(), True).is_open else None

    def history(self, fetch: Fetch, place: object, steps: int = 1) -> History:
        if isinstance(fetch, Trial):
            return History(steps, keeps_all=True)
        key = fetch.counters and fetch.counters.name.id, place, steps
        if key not in self._histories:
            if len(self._histories) >= _MOST_HISTORIES:
                self._histories.clear()
            self._histories[key] = History(steps)
        return self._histories[key]

    def remembered(self, fetch: Fetch, place: object, data: Any, steps: Sequence[Step], first: Any = None) -> Any:
        """What the steps give. The first one is given `first`. Calls from one `place` are judged together."""
        history = self.history(fetch, place, len(steps))
        attempt, done, value = None, 0, first
        try:
            is_on_disk = sources.is_from_disk(data)
            if not history.rests():
                is_sampled = sources.sketch((data, [step.settings for step in steps])) % SAMPLED_ONE_IN == 0
                if is_sampled or not history.is_sampling:
                    attempt = _Attempt(self, fetch, history, data, steps[: history.usable], is_on_disk=is_on_disk)
                    done, value = attempt.look_up(first, is_sampled=is_sampled)
        except (Refused, OSError) as error:
            # Stock has its own error for a file that can't be read. The calls within this one may yet be remembered.
            contain_refusal(error)
            note_miss(fetch, self.name, error)
            history.note_worth(pays=False)
            return _run(steps, first)
        except BaseException as error:
            contain(error)
            return _run(steps, first)
        if attempt is not None:
            done, value = attempt.check(done, value, first) if done else attempt.run(first)
        elif history.usable:
            # Python shows some warnings only once, so a call is listened to even when it is not hashed.
            for step in steps[: history.usable]:
                value = effects.listening(said := [], step.run, value)
                if said:
                    history.stop_before(done)
                done += 1
        value = _run(steps[done:], value)
        if is_on_disk:
            sources.note_from_disk(value)
        return value


def place_of_caller() -> object:
    """That of whatever called the hook."""
    frame = sys._getframe(1).f_back
    return frame and (id(frame.f_code), frame.f_lasti)


def contain_refusal(error: BaseException) -> None:
    """A script's time limit may raise `TimeoutError`, which is an `OSError`."""
    if not isinstance(error, Refused):
        let_interruptions_through(error)


def _run(steps: Sequence[Step], value: Any) -> Any:
    for step in steps:
        value = step.run(value)
    return value


def is_check_due(fetch: Fetch, name: str, hits: int, seconds: float) -> str | None:
    """The name of the check, if the stock call is to be made for this process's hit of that number."""
    is_early = hits == 1 or (hits <= _CHECKED_HITS and hits * seconds < _CHECKING_SECONDS)
    check = f"{name} {hits if is_early else 1}"
    return check if fetch.verifier is not None and fetch.verifier.wants_call(check) else None


class _Attempt:
    """One call that has been hashed."""

    def __init__(
        self, call: Call, fetch: Fetch, history: History, data: Any, steps: Sequence[Step], *, is_on_disk: bool
    ) -> None:
        self.call, self.fetch, self.history, self.data, self.steps = call, fetch, history, data, steps
        self.store = _native.Store(fetch.engine(), is_on_disk)
        # In spare time a result may be kept at first sight, which is wasted on data that is made anew each time.
        self.spare_time = fetch.spare_time and is_on_disk
        self.started = clock()
        self.hashing = self.saved = 0.0
        self.repeats = False
        self.keys, self.arguments = self._keys()
        self.written = call.library.writes_to(data)
        self.unwritten = [array.copy() for array in self.written]

    def _keys(self) -> tuple[list[bytes], Arguments]:
        start, arguments = clock(), Arguments(self.call.library)
        digests = [arguments.digest(self.data), *(arguments.digest(step.settings) for step in self.steps)]
        self.hashing = clock() - start
        identity = self.call.identity.of(self.call.stock | arguments.code)
        # A result refers to the arguments by their places, and to its own parts by the places after those.
        identity.append(str(len(arguments.objects)))
        return [_native.digest([*identity, *digests[: at + 2]]) for at in range(len(self.steps))], arguments

    def _write(self, values: list[Any]) -> list[Any]:
        """Gives the arrays that the call writes to these values, and gives back those that they had."""
        earlier = [array.copy() for array in self.written]
        for array, value in zip(self.written, values, strict=True):
            array[...] = value
        return earlier

    def look_up(self, first: Any, *, is_sampled: bool) -> tuple[int, Any]:
        """How many of the steps the cache has the result of, and that result."""
        for done in range(len(self.keys), 0, -1):
            if (entry := self.store.find(self.keys[done - 1])) is not None:
                try:
                    value, written = restore(entry, self.arguments)
                except Refused:
                    self.store.remove(self.keys[done - 1])
                    continue
                self._write(written)
                self.saved = entry.seconds_saved + self.hashing + reading_cost(entry.length)
                self.history.note_input(repeats=True, is_sampled=is_sampled)
                self.history.note_worth(pays=True)
                return done, value
        is_seen = self.store.seen(self.keys[0])
        self.history.note_input(repeats=is_seen, is_sampled=is_sampled)
        self.repeats = is_seen or self.history.is_trusted or self.history.keeps_all
        note_miss(self.fetch, self.call.name, NEW)
        return 0, first

    def check(self, done: int, value: Any, first: Any) -> tuple[int, Any]:
        """Counts a hit, and gives stock's result in its place if that is due to be compared."""
        fetch, name = self.fetch, self.call.name
        self.history.hits += 1
        ours = clock() - self.started
        check = is_check_due(fetch, name, self.history.hits, self.saved)
        if check is None or fetch.verifier is None:
            fetch.timing[name].add(ours, self.saved)
            return done, value
        written = self._write(self.unwritten)
        expected = effects.listening([], _run, self.steps[:done], first)
        try:
            theirs = expected, [array.copy() for array in self.written]
            is_same = Result((value, written), self.arguments).digest() == Result(theirs, self.arguments).digest()
        except Refused:
            is_same = False
        if not is_same:
            self.store.remove(self.keys[done - 1])
        fetch.verifier.note_call(check, name, is_same=is_same)
        fetch.timing.overhead += ours
        return done, expected

    def run(self, value: Any) -> tuple[int, Any]:
        history, timing = self.history, self.fetch.timing
        may_keep = self.repeats or self.spare_time
        generators = effects.generator_states() if may_keep else None
        timing.overhead += clock() - self.started
        seconds, savings, lengths = 0.0, [], []
        for at, step in enumerate(self.steps):
            stopwatch = Stopwatch()
            value = effects.listening(said := [], step.run, value)
            seconds += stopwatch.seconds()
            start = clock()
            try:
                if said:
                    raise Refused("it warns")
                lengths.append(bytes_in(value))
                savings.append(history.saving(seconds, self.hashing, lengths[-1]))
                if may_keep and at == history.cut and savings[-1]:
                    self._offer(at, value, lengths[-1], savings[-1], generators)
            except Refused as error:
                note_miss(self.fetch, self.call.name, error)
                history.stop_before(at)
                return at + 1, value
            except BaseException as error:
                contain(error)
                return at + 1, value
            finally:
                timing.overhead += clock() - start
        history.note_worth(pays=any(savings))
        history.cut = best_cut(savings, lengths)
        return len(self.steps), value

    def _offer(self, at: int, value: Any, length: int, saved: float, generators: Any) -> None:
        """Raises `Refused` if no result of this step should be kept."""
        if length > MOST_RESULT_BYTES:
            return
        if not (self.history.keeps_all or self.store.wants(length, saved, self.repeats, self.spare_time)):
            return
        if effects.generator_states() != generators:
            # Another input may need no draw.
            note_miss(self.fetch, self.call.name, "it draws random numbers")
            self.history.note_worth(pays=False)
            return
        written = self._write(self.unwritten)
        try:
            keys, arguments = self._keys()
        except (Refused, OSError) as error:
            contain_refusal(error)
            return
        finally:
            self._write(written)
        # The call changed its arguments or loaded more code, or a file changed meanwhile.
        if keys != self.keys:
            note_miss(self.fetch, self.call.name, "its inputs changed while it ran")
            return
        result = Result((value, written), arguments)
        self.store.put(keys[at], result.head, result.parts, saved)
