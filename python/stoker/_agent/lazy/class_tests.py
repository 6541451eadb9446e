"""Notices code that asks `type(x) is torch.Tensor`. A recorded tensor can pass every other test of its class.

While a loader's first images are checked, each function that runs beside a recorded tensor is searched for such a test
before it starts. If one has it, the loader's tensors are left to Python.
"""

import dis
import functools
import sys
from types import CodeType, FrameType
from typing import Any

from ..report import call_sites
from ..verify.verifier import FIRST_IMAGES
from .extensions import foreign_extension
from .fetch import Fetch, current

# Their tests are known to come out the same.
_KNOWN = ("agent", "torch", "torchvision", "PIL")
_TV_TENSORS = ("Image", "Mask", "Video")


def why_tensors_are_plain(fetch: Fetch) -> str | None:
    """What keeps this fetch from recording tensors, if anything does."""
    verifier = fetch.verifier
    if verifier is None:
        return None
    if verifier.is_starting and fetch.profiler is None and verifier.watched_batches < FIRST_IMAGES:
        verifier.watched_batches += 1
        _start_watching(fetch)
    if verifier.class_test is not None:
        return f"the code at {verifier.class_test} tests a tensor's class with `is`"
    extension = foreign_extension()
    return extension and f"the C++ extension {extension} might be given the tensor"


def _start_watching(fetch: Fetch) -> None:
    """`Fetch.close` ends it."""

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and current.fetch is fetch:
            _search(frame, fetch)

    fetch.profiler = watch
    for frame in call_sites.frames_in_fetch():
        _search(frame, fetch)
    # A profiler of the script's own stays.
    if sys.getprofile() is None:
        sys.setprofile(watch)


def _search(frame: FrameType, fetch: Fetch) -> None:
    line = None if call_sites.kind_of(frame) in _KNOWN else _line_of_test(frame.f_code)
    if line is not None and fetch.verifier is not None:
        fetch.verifier.note_class_test(f"{frame.f_code.co_filename}:{line}")
        fetch.compute_tensors()


@functools.lru_cache(maxsize=256)
def _line_of_test(code: CodeType) -> int | None:
    """The class is the right side of an `is`, or its left side with `type` to follow."""
    if "Tensor" not in code.co_names and "tv_tensors" not in code.co_names:
        return None
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for before, name, after in zip(steps, steps[1:], steps[2:], strict=False):
        is_class = name.argval == "Tensor" or (before.argval == "tv_tensors" and name.argval in _TV_TENSORS)
        if is_class and (after.opname == "IS_OP" or after.argval == "type"):
            return next(line for start, end, line in code.co_lines() if start <= name.offset < end)
    return None
