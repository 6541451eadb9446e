"""Finds the random generators and the open files that a Python step holds, however deep."""

import functools
import gc
import io
import random
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy

from .variables import cells_of, globals_of, is_users

# Each is seeded for each sample.
MOST_GENERATORS = 1024
# A container with more items is first searched in bulk, which is several times faster.
_LARGE = 1000

_ATOMS = (str, bytes, int, float, complex, bool, type(None), range, numpy.dtype)
_CODE = (types.FunctionType, type, types.ModuleType)
# These lead to all of the program.
_BORDERS = (types.FrameType, types.TracebackType, types.CodeType)
_BORDER_PACKAGES = ("stoker", "logging", "threading", "_pytest")

_MEMOIZED = type(functools.cache(len))
_TESTS_OF_ABSENCE = frozenset(["hasattr", "getattr", "AttributeError", "__dict__"])

_Children = Iterable[tuple[Any, Any]]


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_standard(module: Any) -> bool:
    return _package(module) in sys.stdlib_module_names and not is_users(module)


def _is_library(module: Any) -> bool:
    """A function that was sent to Ray may come from a module that is not there."""
    return module in sys.modules and not is_users(module)


def _has_blank(variables: Mapping[Any, Any]) -> bool:
    """Whether one looks like the place for a value that is built on first use."""
    values = [value for name, value in variables.items() if not str(name).startswith("__")]
    return any(value is None or value is False or (type(value) is dict and not value) for value in values)


class Holdings:
    """`generators` has each one by its path from `root`, which is the same in every run and process."""

    def __init__(self, root: Any) -> None:
        self.generators: dict[str, Any] = {}
        self.files: list[Any] = []
        # Whether it has a place for a value that is built on first use.
        self.may_be_lazy = False
        # The cached properties that name a generator of their object and have no value yet.
        self.unbuilt: list[tuple[Any, str]] = []
        self._root = root
        # What else is in the large containers that have no generator. Reading them again would copy a worker's memory.
        self._large: dict[int, tuple[Any, list[Any]]] = {}
        self.search()

    def search(self) -> None:
        torch = sys.modules.get("torch")
        self._kinds: tuple[type, ...] = (
            random.Random,
            numpy.random.RandomState,
            numpy.random.BitGenerator,
            *([torch.Generator] if hasattr(torch, "Generator") else []),  # type: ignore[union-attr]
        )
        self._opaque = (*_ATOMS, *_BORDERS, random.SystemRandom, getattr(torch, "Tensor", str))
        # The global ones have their own seeds.
        shared = vars(random)["_inst"], vars(numpy.random.mtrand)["_rand"], getattr(torch, "default_generator", None)
        self._seen = set(map(id, shared))
        self.generators, self.files, self.unbuilt = {}, [], []
        self._properties: dict[type, dict[str, Any]] = {}
        stack: list[tuple[Any, Any]] = [((), self._root)]
        while stack:
            path, value = stack.pop()
            if id(value) in self._seen or issubclass(type(value), self._opaque):
                continue
            self._seen.add(id(value))
            if issubclass(type(value), self._kinds):
                self._add(path, value)
            else:
                stack += reversed([((path, label), child) for label, child in self._children(value)])
        self._seen.clear()

    def _add(self, path: Any, generator: Any) -> None:
        labels = []
        while path:
            path, label = path
            labels.append(str(label))
        if getattr(getattr(generator, "device", None), "type", "cpu") == "cpu":
            self.generators[".".join(reversed(labels))] = generator
        if len(self.generators) > MOST_GENERATORS:
            raise ValueError(
                f"a step holds more than the limit of {MOST_GENERATORS} random generators\n"
                "hint: keep one, which is seeded for each sample, or make them inside the step"
            )

    def _children(self, value: Any) -> _Children:
        kind = type(value)
        if kind is types.FunctionType:
            return self._of_function(value)
        if issubclass(kind, type):
            self.may_be_lazy |= is_users(value.__module__) and _has_blank(vars(value))
            return () if _is_standard(value.__module__) else [*vars(value).items(), *enumerate(value.__bases__)]
        if issubclass(kind, types.ModuleType):
            members = list(vars(value).items()) if is_users(vars(value).get("__name__")) else []
            return [(name, member) for name, member in members if not name.startswith("__")]
        if issubclass(kind, io.IOBase):
            self.files.append(value)
        self.may_be_lazy |= kind is _MEMOIZED and not _is_library(getattr(value, "__module__", None))
        if issubclass(kind, io.IOBase) or _package(kind.__module__) in _BORDER_PACKAGES:
            return ()
        if issubclass(kind, numpy.ndarray):
            return self._of_items(value, numpy.asarray(value).ravel().tolist()) if value.dtype == object else ()
        return self._of_object(value)

    def _of_function(self, function: types.FunctionType) -> Iterator[tuple[Any, Any]]:
        yield from cells_of(function).items()
        yield from enumerate(function.__defaults__ or ())
        yield from (function.__kwdefaults__ or {}).items()
        yield from vars(function).items()
        module = function.__globals__.get("__name__")
        if _is_standard(module):
            return
        # A library is followed within one module, or it would be searched whole.
        is_library = _is_library(module)
        variables = globals_of(function)
        # What a dataclass generates has no file.
        if not is_library and function.__code__.co_filename != "<string>":
            asks = not _TESTS_OF_ABSENCE.isdisjoint(function.__code__.co_names)
            self.may_be_lazy |= asks or _has_blank(variables | cells_of(function))
        for name, value in variables.items():
            is_near = type(value) is types.FunctionType and value.__globals__ is function.__globals__
            is_generator = issubclass(type(value), (*self._kinds, numpy.random.Generator))
            if type(value) is not types.ModuleType and (not is_library or is_near or is_generator):
                yield name, value

    def _of_object(self, value: Any) -> Iterator[tuple[Any, Any]]:
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            attributes = None
        if type(attributes) is dict:
            self._note_lazy(value, attributes)
            yield from list(attributes.items())
        if issubclass(type(value), dict):
            yield from self._of_items(value, dict.values(value), dict.keys(value))
        elif type(value) in (list, tuple):
            yield from self._of_items(value, value)
        else:
            yield from self._of_items(value, [it for it in gc.get_referents(value) if it is not type(value)])
        yield "class", type(value)

    def _note_lazy(self, value: Any, attributes: dict[str, Any]) -> None:
        kind = type(value)
        if kind not in self._properties:
            members = {name: it for base in reversed(kind.__mro__) for name, it in vars(base).items()}
            self._properties[kind] = {name: it for name, it in members.items() if type(it) is functools.cached_property}
        self.may_be_lazy = self.may_be_lazy or (is_users(kind.__module__) and _has_blank(attributes))
        for name in [name for name in self._properties[kind] if name not in attributes]:
            self.may_be_lazy = True
            named = getattr(getattr(self._properties[kind][name].func, "__code__", None), "co_names", ())
            if any(issubclass(type(attributes.get(it)), (*self._kinds, numpy.random.Generator)) for it in named):
                self.unbuilt.append((value, name))

    def _of_items(self, container: Any, items: Any, keys: Any = None) -> _Children:
        if len(items) > _LARGE and id(container) not in self._large and (code := self._code_in(items)) is not None:
            self._large[id(container)] = container, code
        if id(container) in self._large:
            return [(f"code {index}", it) for index, it in enumerate(self._large[id(container)][1])]
        if keys is None:
            return list(enumerate(items))
        pairs = enumerate(list(zip(keys, items, strict=False)))
        return [(key if type(key) is str else index, item) for index, (key, item) in pairs]

    def _code_in(self, items: Iterable[Any]) -> list[Any] | None:
        """The functions, classes and modules within `items`, or None if a generator or a file is among the rest."""
        level, seen, code = list(items), set(self._seen), []
        while level:
            kinds = set(map(type, level))
            sought = {kind for kind in kinds if issubclass(kind, (*self._kinds, io.IOBase))}
            if sought and any(type(it) in sought and id(it) not in seen for it in level):
                return None
            fresh = {id(it): it for it in filter(gc.is_tracked, level) if id(it) not in seen}
            seen.update(fresh)
            level = list(fresh.values())
            if ends := {kind for kind in kinds if issubclass(kind, (*_CODE, *_BORDERS))}:
                code += [it for it in level if type(it) in ends]
                level = [it for it in level if type(it) not in ends]
            level = gc.get_referents(*level)
        return code
