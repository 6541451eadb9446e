"""The global generators of `random`, NumPy and torch."""

import importlib.abc
import importlib.util
import random
import sys
from typing import Any

import numpy.random

_latest = 0


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed(number: int) -> None:
    global _latest
    _latest = number
    random.seed(number)
    # These two would make the same bits of one seed.
    numpy.random.seed(number & 0xFFFFFFFF)
    if (generator := _torch_generator()) is not None:
        generator.manual_seed(number >> 32)


def save() -> tuple[Any, ...]:
    generator = _torch_generator()
    return random.getstate(), numpy.random.get_state(), None if generator is None else generator.get_state()


def restore(state: tuple[Any, ...]) -> None:
    random.setstate(state[0])
    numpy.random.set_state(state[1])
    if state[2] is not None:
        _torch_generator().set_state(state[2])


class _TorchFinder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_seed(module: Any) -> None:
                others = save()
                execute(module)
                restore(others)
                module.default_generator.manual_seed(_latest >> 32)

            spec.loader.exec_module = execute_and_seed
        return spec


def seed_torch_on_import() -> None:
    """For a step that imports torch itself, after its sample was seeded."""
    if "torch" not in sys.modules and not any(isinstance(finder, _TorchFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TorchFinder())


def stop_seeding_torch() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _TorchFinder)]
