"""Stoker runs unmodified machine-learning jobs and keeps their hardware busy. Start with `stoker run --help`.

`attach` does the same in a notebook. `stoker.data` has input pipelines, `stoker.jobs` the queue's client, and
`stoker.graphs` a backend for `torch.compile`.

>>> import stoker
>>> list(stoker.data.sequence(range(4)).batch(2).load())
[array([0, 1]), array([2, 3])]
"""

import importlib
from typing import Any

from ._attach import attach, report

__all__ = ["attach", "report"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module(f"{__name__}._native").VERSION
    if name in ("data", "graphs", "jobs"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
