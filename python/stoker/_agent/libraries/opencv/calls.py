"""Hooks plain calls of OpenCV. An array that a script can see needs its values, so each is computed at once."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...lazy.array import Array
from ...lazy.fetch import contain, current
from ...lazy.replay import Replay, correction
from ...patching import Function
from ...report.timing import clock
from ..declaration import Binding, hook
from .arrays import is_optimized

# With fewer values than this in its input, a stock call is over before ours has begun.
_LEAST_VALUES = 1 << 16

_stock: dict[str, Function] = {}


def stock(name: str) -> Function:
    """OpenCV's function, without the agent's hook."""
    return _stock.get(name) or getattr(sys.modules["cv2"], name)


def at_once(name: str, bind: Callable[..., Array | None]) -> Binding:
    """`bind` has the function's signature, and gives None to leave the call to OpenCV."""
    site = f"cv2.{name}"

    def make_hook(function: Function) -> Function:
        _stock[name] = function

        def computing(*arguments: Any, **keywords: Any) -> Any:
            fetch, source = current.fetch, arguments[0] if arguments else None
            if fetch is None or type(source) is not np.ndarray or source.size < _LEAST_VALUES:
                return function(*arguments, **keywords)
            try:
                # Outside a worker, OpenCV's own threads have the cores to themselves.
                is_ours = fetch.timing[site].is_ours and (getattr(fetch, "in_worker", True) or _is_serial())
                if is_ours and is_optimized() and (result := bind(*arguments, **keywords)) is not None:
                    return result
            except TypeError:
                pass  # The arguments don't fit, which is for OpenCV to say.
            except BaseException as error:
                contain(error)
            return function(*arguments, **keywords)

        return computing

    return hook("cv2", name, make_hook)


def checked(out: Array, name: str, operator: str, start: float, work: int, replay: Replay) -> Array:
    """Counts a call of the function `name` that began at `start`, and corrects its result if a check finds it wrong."""
    fetch, seconds = current.fetch, clock() - start
    assert fetch is not None
    origin = fetch.admit(0, None, f"cv2.{name}")
    origin.size, origin.seconds, fetch.computed = work, seconds, True
    origin.steps.add(operator)
    expected = correction(origin, replay, lambda it: it.tobytes() == out.tobytes(), "array")
    if expected is not None:
        out[...] = expected
    return out


def _is_serial() -> bool:
    return bool(sys.modules["cv2"].getNumThreads() <= 1)


def size_of(dsize: Any) -> tuple[int, int] | None:
    """A width and a height, if OpenCV takes them as they are."""
    if type(dsize) in (tuple, list) and len(dsize) == 2:
        width, height = dsize
        if type(width) is type(height) is int and 0 < width < 1 << 15 and 0 < height < 1 << 15:
            return width, height
    return None
