"""Notices third-party torch extensions. Their C++ reads a tensor's memory unannounced, and a recorded one has none."""

import os

from ..._native import libraries_loaded, libraries_that_see

# A symbol of the library through which C++ takes tensors from Python.
_BRIDGE = "THPVariableClass"
_OWN_PACKAGES = {"torch", "torchvision", "torchaudio", "functorch"}

_known: tuple[int, str | None] = (0, None)


def foreign_extension() -> str | None:
    """The file name of one that is loaded."""
    global _known
    count = libraries_loaded()
    if count != _known[0]:
        folders = {path: os.path.normpath(path).split(os.sep)[-3:-1] for path in libraries_that_see(_BRIDGE)}
        foreign = (path for path, names in folders.items() if _OWN_PACKAGES.isdisjoint(names))
        _known = count, next(map(os.path.basename, foreign), None)
    return _known[1]
