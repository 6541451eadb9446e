"""The global generators of `random`, NumPy, torch and OpenCV."""

import random
import sys
from collections.abc import Callable
from typing import Any

import numpy.random

from ..._common.import_hook import ImportHook

_latest = 0


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _seed_torch(number: int) -> None:
    if (generator := _torch_generator()) is not None:
        generator.manual_seed(number >> 32)


def _opencv() -> Any:
    module = sys.modules.get("cv2")
    return module if module is not None and hasattr(module, "setRNGSeed") else None


def _seed_opencv(number: int) -> None:
    if (cv2 := _opencv()) is not None:
        cv2.setRNGSeed(number >> 16 & 0x7FFFFFFF)


# The libraries that are seeded only once something has imported them.
_OPTIONAL = {"torch": _seed_torch, "cv2": _seed_opencv}


def seed(number: int) -> None:
    global _latest
    _latest = number
    random.seed(number)
    # These two would make the same bits of one seed.
    numpy.random.seed(number & 0xFFFFFFFF)
    _seed_torch(number)
    _seed_opencv(number)


def save() -> tuple[Any, ...]:
    generator = _torch_generator()
    of_torch = None if generator is None else generator.get_state()
    # OpenCV does not show its state, so it goes on from a seed that it draws itself.
    of_opencv = None if (cv2 := _opencv()) is None else int(cv2.randu(numpy.zeros((1, 1)), 0, 2**47)[0, 0])
    return random.getstate(), numpy.random.get_state(), of_torch, of_opencv


def restore(state: tuple[Any, ...]) -> None:
    random.setstate(state[0])
    numpy.random.set_state(state[1])
    if state[2] is not None:
        _torch_generator().set_state(state[2])
    if state[3] is not None:
        _seed_opencv(state[3])


def _import_seeded(name: str, module: Any, execute: Callable[[Any], None]) -> None:
    _hook.waiting.discard(name)
    others = save()
    execute(module)
    restore(others)
    _OPTIONAL[name](_latest)


_hook = ImportHook(set(), _import_seeded)


def seed_on_import() -> None:
    """For a step that imports torch or OpenCV itself, after its sample was seeded."""
    _hook.waiting = {name for name in _OPTIONAL if name not in sys.modules}
    if _hook.waiting:
        _hook.install()


def stop_seeding_on_import() -> None:
    _hook.remove()
