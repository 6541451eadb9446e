"""Says what a process is doing, when its loader has given no batch for a long time."""

import faulthandler
import functools
import io
import os
import re
import signal
import traceback
from types import FrameType

from ... import _native
from ..._common import run
from ..read_ahead.samples import being_fetched, locate, strings_of, text_of
from ..report.call_sites import kind_of
from ..report.costs import frames_in_loader, helper_threads

_DEFAULT_SECONDS = 30
_FILE_NAME = re.compile(r"[^\n]{0,4000}\w\.[A-Za-z]\w{0,7}")
_MOST_FRAMES = 30


@functools.cache
def seconds() -> int:
    """How long a wait must last to be a stall, or 0 if none is to be explained."""
    text = os.environ.get("STOKER_STALL_SECONDS") or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"[0-9]{1,9}", text):
        run.note(f"STOKER_STALL_SECONDS must be a whole number, and is {text!r}; used {_DEFAULT_SECONDS}")
        text = str(_DEFAULT_SECONDS)
    number = signal.SIGRTMAX - 3
    if int(text) and signal.getsignal(number) == signal.SIG_DFL:
        faulthandler.register(number, 2)
        _native.use_fault_handler(number)
    return int(text)


def _file_of(frames: list[FrameType], fetched: tuple[object, object] | None) -> str | None:
    """A guess: what looks like a file's name among the variables, or among the data set's strings for the sample."""
    values = [it for frame in frames if kind_of(frame) != "agent" for it in list(frame.f_locals.values())]
    texts = [
        text_of(it.name if type(it) in (io.BufferedReader, io.FileIO) else it) for it in values if type(it) is not bytes
    ]
    if fetched is not None and (found := locate(*fetched)) is not None:
        texts += [text for _, text in strings_of(found[1], found[0].number)]
    names = [text for text in texts if text and _FILE_NAME.fullmatch(text)]
    return min(names, key=lambda name: "/" not in name, default=None)


def _stack(frames: list[FrameType]) -> list[str]:
    shown = [
        (frame, frame.f_lineno) for frame in frames[:_MOST_FRAMES] if frame is frames[0] or kind_of(frame) != "agent"
    ]
    return [f"  {it}" for it in "".join(traceback.StackSummary.extract(reversed(shown)).format()).splitlines()]


def describe(innermost: FrameType, blocked_on: str | None, *, has_workers: bool) -> str:
    """What follows the process's title."""
    frames, loop = frames_in_loader(innermost)
    fetched, kinds = being_fetched(innermost), set(map(kind_of, frames))
    others = helper_threads(frames)
    if has_workers and "user" not in kinds:
        return ""
    is_idle = loop == "_worker_loop" and kinds <= {"multiprocessing", "selectors", "threading"}
    words = ["idle, waiting for indices"] if is_idle else []
    if fetched is not None and (found := locate(*fetched)) is not None:
        index, (route, number) = int(fetched[1]), found[0]
        words.append(
            f"at index {index}" + (f" ({number} of its {type(found[1]).__name__})" if route or number != index else "")
        )
    elif fetched is not None and (key := text_of(fetched[1])) is not None:
        words.append(f"at index {key[:200]!r}")
    if blocked_on is not None:
        words.append(f"waiting for the file {blocked_on}")
    elif not is_idle and (file := _file_of(frames, fetched)) is not None:
        words.append(f"at the file {file}")
    lines = [f": {', '.join(words)}" if words else "", *([] if is_idle else _stack(frames))]
    for stack in others:
        lines += ["    and in another thread:", *_stack(stack)]
    # File names come from the script, and must not drive the terminal.
    return "\nstoker: ".join("".join(it if it.isprintable() else "?" for it in line) for line in lines)
