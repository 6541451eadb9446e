"""The global generators of `random`, NumPy and torch."""

import random
import sys
from collections.abc import Callable
from typing import Any

import numpy.random

from ..._common.import_hook import ImportHook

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


def _import_seeded(_name: str, module: Any, execute: Callable[[Any], None]) -> None:
    _torch_hook.remove()
    others = save()
    execute(module)
    restore(others)
    module.default_generator.manual_seed(_latest >> 32)


_torch_hook = ImportHook({"torch"}, _import_seeded)


def seed_torch_on_import() -> None:
    """For a step that imports torch itself, after its sample was seeded."""
    if "torch" not in sys.modules:
        _torch_hook.install()


def stop_seeding_torch() -> None:
    _torch_hook.remove()
