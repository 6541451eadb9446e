"""The global generators of `random`, NumPy, torch and OpenCV."""

import importlib.abc
import importlib.util
import random
import sys
from typing import Any

import numpy.random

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


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str) -> None:
        self.name = name

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self.name:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_seed(module: Any) -> None:
                others = save()
                execute(module)
                restore(others)
                _OPTIONAL[name](_latest)

            spec.loader.exec_module = execute_and_seed
        return spec


_FINDERS = [_Finder(name) for name in _OPTIONAL]


def seed_on_import() -> None:
    """For a step that imports torch or OpenCV itself, after its sample was seeded."""
    sys.meta_path[:0] = [it for it in _FINDERS if it.name not in sys.modules and it not in sys.meta_path]


def stop_seeding_on_import() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
