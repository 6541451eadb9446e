"""Objects that open a file and then read from it, such as a video's decoder.

What opening one finds out, such as the number of frames, is remembered like any result. After a hit the reader has no
*handle*, the attribute that holds the library's native object, until something asks for it. Then the file is opened,
and the reads that were skipped are made, so that the reader is where stock's would be.
"""

import os
import time
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ... import _native
from ..._common.interruptions import let_interruptions_through
from ..lazy.fetch import within
from ..patching import Function
from ..report.timing import clock
from . import effects, sources
from .calls import Call, Step, place_of_caller
from .history import History
from .library import Refused

_OPENING = "_stoker_opening"
# A file that changed less than this long ago could change again within the same tick of its file system's clock.
_SETTLED_NANOSECONDS = 2 * 10**9
_SCALARS = (bool, int, float, str, type(None), torch.dtype, torch.device)


def is_self_contained(start: bytes) -> bool:
    """Whether these first bytes are of a file of sound or video, and not of a playlist, which names other files."""
    is_mpeg_audio = start[:1] == b"\xff" and start[1:2] >= b"\xe0"
    return (
        is_mpeg_audio
        or start[4:8] == b"ftyp"
        or start.startswith((b"\x1aE\xdf\xa3", b"RIFF", b"OggS", b"fLaC", b"ID3"))
    )


def is_plain(reader: Any, call: Call) -> bool:
    """Whether it is of one of the library's own classes, with no method of its own."""
    is_own = call.library.owns(type(reader).__module__)
    return is_own and not any(callable(value) and hasattr(value, "__code__") for value in vars(reader).values())


class Opening:
    """How one reader was opened: from a path or from bytes, with settings that can't change."""

    def __init__(self, source: str | bytes, settings: Any, open_again: Callable[..., Any]) -> None:
        self.source, self.settings, self._open_again = source, settings, open_again
        self._version = self._current_version()
        self._digest: bytes | None = None
        # It stands for stock's own, while the reader has no handle.
        self._descriptor: int | None = None
        # The handle while it is hidden, and the stock calls that must be made before it is next used.
        self.handle: Any = None
        self.skipped: list[Callable[[Any], Any]] = []
        self.skipped_at: History | None = None
        self.reads = 0

    def __reduce__(self) -> Any:
        return type(None), ()

    def _current_version(self) -> tuple[int, ...]:
        return sources.version_of(os.stat(self.source)) if isinstance(self.source, str) else ()

    def is_unchanged(self) -> bool:
        try:
            return self._current_version() == self._version
        except OSError as error:
            let_interruptions_through(error)
            return False

    def contents(self) -> Any:
        """For a call's data."""
        if isinstance(self.source, bytes):
            return sources.Contents(sources.sketch(self.source), self._digest_bytes, is_on_disk=False)
        return sources.Contents(self.source, self._digest_file, is_on_disk=sources.file_at(self.source).is_on_disk)

    def _digest_bytes(self) -> bytes:
        assert isinstance(self.source, bytes)
        if not is_self_contained(self.source[:16]):
            raise Refused("the file may refer to others")
        self._digest = self._digest or _native.digest([self.source])
        return self._digest

    def _digest_file(self) -> bytes:
        assert isinstance(self.source, str)
        if not self.is_unchanged():
            raise Refused("the file has changed since it was opened")
        if self._digest is not None:
            return self._digest
        is_settled = time.time_ns() - self._version[-1] > _SETTLED_NANOSECONDS
        digest = sources.file_at(self.source, is_self_contained).digest()
        self._digest = digest if is_settled else None
        return digest

    def hold(self) -> None:
        """Keeps the file, which the script may delete or replace."""
        if isinstance(self.source, str):
            self._descriptor = os.open(self.source, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._descriptor).atexit = False

    def open_again(self, **changes: Any) -> Any:
        """A new reader, by the stock call."""
        is_held = self._descriptor is not None and not self.is_unchanged()
        source = f"/proc/self/fd/{self._descriptor}" if is_held else self.source
        return within(None, self._open_again, source, changes)

    def skip(self, reader: Any, handle: str, read: Callable[[Any], Any], history: History | None = None) -> None:
        """Notes a read that the cache served. It leaves the reader in a place that no earlier one decides."""
        self.skipped, self.skipped_at = [read], history
        self.handle = vars(reader).pop(handle, self.handle)


def opening_of(reader: Any) -> Opening | None:
    opening: Opening | None = vars(reader).get(_OPENING)
    return opening


class Handle:
    """Stands in the reader's class for the handle, so it is asked only by a reader that has none."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, reader: Any, _kind: Any = None) -> Any:
        if reader is None:
            return self
        opening = opening_of(reader)
        if opening is None:
            raise AttributeError(f"{type(reader).__name__!r} object has no attribute {self._name!r}")
        handle, opening.handle, start = opening.handle, None, clock()
        if opening.skipped and opening.skipped_at is not None:
            opening.skipped_at.note_wasted_hit()
        if handle is None:
            other = opening.open_again()
            handle = getattr(other, self._name)
            setattr(other, self._name, None)
        vars(reader)[self._name] = handle
        while opening.skipped:
            within(None, opening.skipped.pop(0), reader)
        if (fetch := effects.surrounding_fetch()) is not None:
            # The hits were counted as saving this.
            fetch.timing.overhead += clock() - start
        return handle


def hook_constructor(
    call: Call, owner: type, stock: Function, bind: Function, handle: str | None, learn: Function | None = None
) -> Function:
    """`bind` is given the arguments, and gives the source, and the others by name; or None.

    A reader with no `handle` is always opened. `learn` makes an open one find out more that is worth remembering.
    """

    def opening_for(arguments: Any, keywords: Any) -> Opening | None:
        try:
            source, others = bind(*arguments, **keywords) or (None, {})
            source = source if type(source) is bytes and handle else sources.path_of(source)
            if source is None or not all(any(type(value) is it for it in _SCALARS) for value in others.values()):
                return None
        except TypeError:
            return None

        def open_again(source: Any, changes: dict[str, Any]) -> Any:
            reader: Any = object.__new__(owner)
            stock(reader, source, **{**others, **changes})
            return reader

        try:
            return Opening(source, others, open_again)
        except (OSError, ValueError) as error:
            let_interruptions_through(error)
            return None

    def hook(self: Any, *arguments: Any, **keywords: Any) -> None:
        vars(self).pop(_OPENING, None)
        opening, fetch = opening_for(arguments, keywords), call.fetch()
        if opening is None or fetch is None or handle is None or vars(self) or not is_plain(self, call):
            stock(self, *arguments, **keywords)
        else:

            def run(_: None) -> dict[str, Any]:
                stock(self, *arguments, **keywords)
                if learn is not None:
                    learn(self)
                return {name: value for name, value in vars(self).items() if name != handle}

            state = call.remembered(fetch, place_of_caller(), opening.contents(), [Step(opening.settings, run)])
            if handle not in vars(self):
                try:
                    opening.hold()
                    vars(self).update(state)
                    vars(self)[_OPENING] = opening
                    return
                except OSError as error:
                    let_interruptions_through(error)
                    stock(self, *arguments, **keywords)
        if opening is not None and opening.is_unchanged():
            vars(self)[_OPENING] = opening

    return hook
