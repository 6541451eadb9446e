"""Remembers what `librosa.load` decodes and resamples."""

import importlib
from collections.abc import Callable
from typing import Any

from ..pure_call import PureCall, declare_pure, file_function
from ..recordings import sound_file
from . import LIBROSA


def _probe(folder: str) -> Callable[[], Any]:
    librosa, path = importlib.import_module("librosa"), sound_file(folder)
    return lambda: (librosa.load(path), librosa.load(path, sr=8000, offset=0.1, duration=0.2))


declare_pure(
    PureCall(
        "librosa's load",
        covers="`librosa.load` of a path, an open file or a `BytesIO`",
        refuses="Files that fall back on audioread",
        bindings=[file_function(LIBROSA, "librosa.core.audio", "load")],
        probe=_probe,
    )
)
