"""Hooks torch, and then each other library as it is imported."""

import sys
from collections.abc import Callable
from types import ModuleType

from ..._common import run
from ..._common.import_hook import ImportHook
from .. import libraries
from ..gpu import graphs, remote
from ..libraries.declaration import PENDING
from ..loader import data_loader, hand_over, next_batch

# The other hooks need these, and work without each other.
_FOUNDATIONS = ("PIL.Image", "PIL.ImageFile")


class _Waiting(set[str]):
    def __contains__(self, name: object) -> bool:
        # Any module of Pillow may be what imports `PIL.Image`, and only then is it known whether that one has hooks.
        return super().__contains__(name) or (str(name).startswith("PIL.") and super().__contains__("PIL.Image"))


class Patcher:
    def __init__(self, hook: ImportHook) -> None:
        self.hook = hook
        self.waiting = _Waiting(libraries.FOLDERS)
        self.executing: set[str] = set()
        self.has_stopped = False

    def start(self) -> None:
        for part in (remote, graphs, hand_over, next_batch, data_loader):
            part.install(sys.modules["torch"])
        self.hook.waiting, self.hook.load = self.waiting, self._load
        self._catch_up()

    def _load(self, name: str, module: ModuleType, execute: Callable[[ModuleType], None]) -> None:
        self.executing.add(name)
        try:
            execute(module)
        finally:
            self.executing.discard(name)
        if name in set(self.waiting):
            self._imported(name, module)
            if name in libraries.FOLDERS:
                self._catch_up()

    def _catch_up(self) -> None:
        """Hooks the modules that were imported before they were waited for, in the order in which they finished."""
        while ready := [name for name in self.waiting - self.executing if name in sys.modules]:
            name = min(ready, key=list(sys.modules).index)
            self._imported(name, sys.modules[name])

    def _imported(self, name: str, module: ModuleType) -> None:
        self.waiting.discard(name)
        try:
            if (folder := libraries.FOLDERS.get(name)) is not None:
                libraries.load(folder)
            # Nothing else makes recorded tensors.
            if folder in ("torchvision", "opencv"):
                from ..loader import collation

                collation.install()
            for install, operator in PENDING.pop(name, ()):
                install(module, operator)
        except Exception as error:
            if not self.has_stopped:
                run.note(f"left {name} alone: {error}")
            self.has_stopped |= name in _FOUNDATIONS
        if self.has_stopped:
            self.waiting.clear()
        else:
            self.waiting.update(PENDING)
