"""Finds the line of the user's code, and the transform, that the report should name."""

import os
import sys
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType, FrameType

CallSite = tuple[str, int]

_AGENT = os.path.dirname(os.path.dirname(__file__))
_COMMON = os.path.join(os.path.dirname(_AGENT), "_common")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_CONTAINERS = ("Compose", "Lambda", "OneOf", "RandomApply", "RandomChoice", "RandomOrder", "Sequential", "SomeOf")
TRANSFORM_METHODS = ("forward", "__call__")
_kinds: dict[str, str] = {}


def is_agents(code: CodeType) -> bool:
    return code.co_filename.startswith((_AGENT, _COMMON))


def kind_of(frame: FrameType) -> str:
    """Either "agent", "user" or the name of an installed package."""
    file = frame.f_code.co_filename
    kind = _kinds.get(file)
    if kind is None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        installed = "-packages/" in file or file.startswith((_STANDARD_LIBRARY, "<frozen"))
        library = package in ("torch", "torchvision", "PIL") or (installed and package != "__main__")
        kind = _kinds[file] = "agent" if is_agents(frame.f_code) else package if library else "user"
    return kind


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _frames() -> Iterator[FrameType]:
    return outwards(sys._getframe(1))


def frames_in_fetch() -> Iterator[FrameType]:
    """Innermost first."""
    return takewhile(lambda frame: (kind_of(frame), frame.f_code.co_name) != ("torch", "fetch"), _frames())


def call_site(frame: FrameType) -> CallSite:
    return frame.f_code.co_filename, frame.f_lineno or 0


def callers() -> list[CallSite]:
    """The user's lines that led here, innermost first; or the libraries', if the user has none."""
    frames = [frame for frame in _frames() if kind_of(frame) not in ("agent", "torch")]
    return [call_site(frame) for frame in [frame for frame in frames if kind_of(frame) == "user"] or frames]


def transform_of(frame: FrameType) -> str | None:
    """The class whose `forward` or `__call__` this is, unless it only calls other transforms."""
    instance = frame.f_locals.get("self")
    name = type(instance).__name__
    return None if instance is None or name in _CONTAINERS else name


def culprit() -> tuple[str | None, str | None, CallSite | None]:
    """Within a fetch: the Pillow function that was called, the library's transform that called it, and the user's
    innermost line."""
    function = transform = None
    for frame in _frames():
        kind, code = kind_of(frame), frame.f_code
        if kind == "user":
            return function, transform, call_site(frame)
        if kind == "PIL":
            function = getattr(code, "co_qualname", code.co_name)
            function = "np.array" if code.co_name == "__array_interface__" else function
        elif kind == "torch" and code.co_name == "fetch":
            break
        elif transform is None and kind not in ("agent", "torch") and code.co_name in TRANSFORM_METHODS:
            transform = transform_of(frame)
        elif kind == "torchvision" and code.co_name == "__new__":
            function = f"tv_tensors.{getattr(frame.f_locals.get('cls'), '__name__', '')}"
    return function, transform, None
