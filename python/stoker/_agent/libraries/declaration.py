"""What the agent knows of an operator. Its hooks, its self-check, `stoker doctor`, the differential tests and the table
in `docs/coverage.md` are all made from this."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from ..patching import Function, replace

Probe = Callable[[Any], list[Any]]


class Binding(NamedTuple):
    """Ties a function of a library to an operator. `install` is given the module once it is imported, and the
    operator's name. Each library's `bindings.py` makes the usual kinds."""

    module: str
    install: Callable[[Any, str], None]


class Operator(NamedTuple):
    # What the report and `stoker doctor` call it.
    name: str
    takes: Literal["array", "file", "image", "tensor"]
    # For the docs: the library's functions, and the calls of them that are left to the library.
    covers: str
    refuses: str
    # The names in `_native.OPERATORS` that it records.
    native: Sequence[str]
    bindings: Sequence[Binding]
    # Calls the library on a Pillow image, which it must not change. Every result has to be recorded, and equal stock's.
    probe: Probe
    # The self-check's images.
    modes: Sequence[str] = ("RGB", "L")
    size: tuple[int, int] = (53, 38)
    # Other modules that the probe uses. A script that meets the operator has imported them.
    needs: Sequence[str] = ()
    # Where versions of a library disagree, the ways to compute it. `Fetch.variant` gives the first that passes.
    variants: Sequence[str] = ("same",)

    @property
    def modules(self) -> list[str]:
        return [*self.needs, *(binding.module for binding in self.bindings)]


OPERATORS: dict[str, Operator] = {}
# By module: each binding's `install`, with its operator's name. They leave as they are installed.
PENDING: dict[str, list[tuple[Callable[[Any, str], None], str]]] = {}


def declare(operator: Operator) -> None:
    if OPERATORS.setdefault(operator.name, operator) is not operator:
        raise ValueError(f"the operator {operator.name!r} is declared twice")
    add_bindings(*operator.bindings, operator=operator.name)


def add_bindings(*bindings: Binding, operator: str = "") -> None:
    """By itself, this is for what several operators rest on."""
    for module, install in bindings:
        PENDING.setdefault(module, []).append((install, operator))


def in_order() -> list[Operator]:
    """Decoders, then operators on images, then those on tensors; and within each, Pillow's first."""
    return sorted(OPERATORS.values(), key=lambda it: (it.takes, not it.modules[0].startswith("PIL."), it.name.lower()))


def hook(module: str, path: str, make_hook: Callable[[Function], Function]) -> Binding:
    """Replaces a function, or `Class.method`, with what `make_hook` makes of it."""
    owner, _, name = path.rpartition(".")
    return Binding(module, lambda it, _: replace(getattr(it, owner) if owner else it, name, make_hook))


def calls(modules: str | Sequence[str], name: str, *cases: tuple[Any, ...]) -> Probe:
    """A probe that calls a function with the image and each case's arguments, in each module that is imported."""

    def probe(image: Any) -> list[Any]:
        loaded = filter(None, map(sys.modules.get, [modules] if isinstance(modules, str) else modules))
        return [getattr(module, name)(image, *case) for module in loaded for case in cases]

    return probe
