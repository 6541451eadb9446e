"""Runs code around the import of chosen modules.

The agent loads this file by its path as every Python process starts, so it imports nothing that `site` has not.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Load = Callable[[str, ModuleType, Callable[[ModuleType], None]], None]


class ImportHook:
    """A finder that finds nothing itself. For each module named in `waiting`, which may change at any time, it calls
    `load(name, module, execute)` in place of `execute(module)`."""

    def __init__(self, waiting: "set[str]", load: "Load") -> None:
        self.waiting, self.load = waiting, load
        self._finding: set[str] = set()

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: "Any" = None) -> "ModuleSpec | None":
        # Another finder that asks all the others would ask this one again.
        if name not in self.waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self.load)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec", load: "Load") -> None:
        self._spec, self._load = spec, load
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._load(self._spec.name, module, self._loader.exec_module)
