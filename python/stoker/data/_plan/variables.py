"""The variables that a function of the user's refers to."""

import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def is_users(module: str | None) -> bool:
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    return module == "__main__" or (path is not None and not path.startswith(_LIBRARIES))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, types.CodeType) else ()


def cells_of(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # It has no value yet.
            continue
    return found


def globals_of(function: types.FunctionType) -> dict[str, Any]:
    """The globals that it names, and what it names in the user's modules, as `config.size`."""
    names, known = dict.fromkeys(_names(function.__code__)), function.__globals__
    found = {name: known[name] for name in names if name in known}
    # It may import a module itself.
    candidates = [*found.values(), *cells_of(function).values(), *(sys.modules.get(name) for name in names)]
    modules = set()
    for module in candidates:
        if type(module) is types.ModuleType and module not in modules and is_users(vars(module).get("__name__")):
            modules.add(module)
            members = {f"{module.__name__}.{name}": vars(module)[name] for name in names if name in vars(module)}
            found.update(members)
            candidates += members.values()
    return found
