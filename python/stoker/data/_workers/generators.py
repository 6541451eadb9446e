"""Seeds the generators that Python steps hold or make themselves, as `seeding` does the global ones."""

import contextlib
import hashlib
import pickle
import random
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy

from .._plan.holdings import Holdings
from .._plan.steps import Step


def _number(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), "little")


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    if isinstance(generator, numpy.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.__getstate__() if isinstance(generator, numpy.random.BitGenerator) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        random.Random.setstate(generator, state)
    elif isinstance(generator, numpy.random.BitGenerator):
        generator.__setstate__(state)  # type: ignore[attr-defined]
    else:
        generator.set_state(state)


def _seed(generator: Any, number: int) -> None:
    if isinstance(generator, random.Random):
        random.Random.seed(generator, number)
    elif isinstance(generator, numpy.random.BitGenerator):
        # Setting its state alone would leave what it spawns as it was.
        type(generator).__init__(generator, number)
    elif not isinstance(generator, numpy.random.RandomState):
        generator.manual_seed(number)
    elif type(generator._bit_generator) is numpy.random.MT19937:
        generator.seed(divmod(number, 2**32))
    else:
        generator.set_state(dict(type(generator._bit_generator)(number).state))


def _likeness(generator: Any) -> bytes:
    if isinstance(generator, numpy.random.BitGenerator):
        return pickle.dumps(generator.state)
    state = _state(generator)
    return bytes(state.numpy()) if hasattr(state, "numpy") else pickle.dumps(state)


class Generators:
    """Those of one step. Each has a name, which with a sample's seed gives its own."""

    def __init__(self, id: int, step: Step, names: dict[str, str] | None = None) -> None:
        self.id = id
        self.holdings = Holdings(step.function)
        # By their paths, where they are not the usual ones.
        self.names = names or {}
        # Their states as the script left them, if the step may build a value from them on first use.
        self.unseeded = self.save() if self.holdings.may_be_lazy else []

    def name(self, path: str) -> str:
        return self.names.get(path) or f"{self.id} {path} 1"

    def seed(self, sample: int) -> None:
        for path, generator in self.holdings.generators.items():
            _seed(generator, _number(f"{sample} {self.name(path)}"))

    def save(self) -> list[tuple[Any, Any]]:
        return [(generator, _state(generator)) for generator in self.holdings.generators.values()]

    def build_properties(self) -> None:
        for owner, name in self.holdings.unbuilt:
            # If it can't be built yet, the step raises that when it asks for it.
            with contextlib.suppress(Exception):
                getattr(owner, name)

    def find_new(self) -> bool:
        """Whether the step has made one that it keeps."""
        before = set(self.holdings.generators)
        self.holdings.search()
        return not before.issuperset(self.holdings.generators)


def restore(saved: Sequence[tuple[Any, Any]]) -> None:
    for generator, state in saved:
        _set_state(generator, state)


def find_generators(steps: Sequence[Step]) -> dict[int, Generators]:
    """For each step that is seeded. Generators that were seeded alike, as for an image and its mask, stay alike."""
    found = {id: Generators(id, step) for id, step in enumerate(steps) if step.is_python and not step.pure}
    firsts: dict[bytes, str] = {}
    uses: Counter[int] = Counter()
    for step in found.values():
        for path, generator in step.holdings.generators.items():
            uses[id(generator)] += 1
            first = firsts.setdefault(_likeness(generator), f"{step.id} {path}")
            step.names[path] = f"{first} {uses[id(generator)]}"
    return found


class _Entropy(threading.local):
    """While this thread is in a step, a generator that is made without a seed gets one from here."""

    seed: int | None = None
    drawn = 0

    def draw(self) -> int:
        self.drawn += 1
        return _number(f"{self.seed} new {self.drawn}")


entropy = _Entropy()
_numpy_entropy = vars(numpy.random.bit_generator)["randbits"]
_random_init = random.Random.__init__


def _randbits(count: int) -> int:
    return int(_numpy_entropy(count) if entropy.seed is None else entropy.draw())


def _init(self: random.Random, x: Any = None) -> None:
    # The standard library makes its own for the names of temporary files, which should differ between runs.
    if x is None and entropy.seed is not None and sys._getframe(1).f_globals.get("__name__") != "tempfile":
        x = entropy.draw()
    _random_init(self, x)


def hook_new_generators() -> None:
    """The hooks stay, and do nothing outside a step."""
    vars(numpy.random.bit_generator)["randbits"] = _randbits
    random.Random.__init__ = _init  # type: ignore[method-assign]
