"""The parts of a pipeline, as the user gave them."""

import functools
import hashlib
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .. import _native
from ._operator import Operator

Key = str | int | None


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    # "read", "fetch", "map", "filter" or "flat_map".
    role: str
    function: Any = None
    on: Key = None
    # The boxes, masks and labels that go with an image.
    targets: dict[str, Any] = field(default_factory=dict)
    pure: bool = False
    volatile: bool = False
    version: str | None = None
    movable: bool = False
    depends_on: tuple["Step", ...] = ()
    place: str | None = None

    @property
    def operator(self) -> Operator | None:
        return self.function if isinstance(self.function, Operator) else None

    @property
    def built(self) -> _native.Operator | None:
        return None if self.operator is None else self.operator._built

    @property
    def is_python(self) -> bool:
        return self.role != "read" and self.operator is None

    def fingerprint(self) -> str | None:
        """Stands for what it does, in the keys of the disk cache."""
        if self.operator is not None:
            return self.operator._json
        if self.role == "read" or self.version is None:
            return self.version
        return f"{self.role} {self.version} {hashlib.sha256(_identity(self.function).encode()).hexdigest()}"


@dataclass(frozen=True, eq=False)
class Source:
    # It is asked at each `load`, since a sequence may have grown.
    build: Callable[[], _native.Source]
    iterable: Any = None


@dataclass(frozen=True, eq=False)
class Join:
    # Pipelines.
    inputs: tuple[Any, ...]
    # For a mix.
    weights: tuple[float, ...] | None = None


def name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    name = getattr(function, "__name__", None)
    if name == "<lambda>":
        return f"<lambda at {function.__code__.co_filename.rpartition('/')[2]}:{function.__code__.co_firstlineno}>"
    return name if isinstance(name, str) else type(function).__name__


def _identity(value: Any, depth: int = 4) -> str:
    """A function's name, code and simple settings. The version covers the rest, but two functions may share one."""
    parts: Any = ()
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if isinstance(value, types.CodeType):
        parts = value.co_code, value.co_names, *value.co_consts
    elif isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        parts = value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).values()), *cells
    elif isinstance(value, types.MethodType):
        parts = value.__func__, value.__self__
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, tuple(sorted(value.keywords.items()))
    elif isinstance(value, tuple):
        parts = value
    elif callable(value) and not isinstance(value, type):
        parts = tuple(getattr(value, "__dict__", {}).values())
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return f"{name}({', '.join(_identity(part, depth - 1) for part in parts if depth)})"
