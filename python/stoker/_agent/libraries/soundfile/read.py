"""Remembers what `soundfile.read` and `SoundFile.read` decode."""

import sys
from collections.abc import Callable
from typing import Any

from ...patching import Function
from ...pure.calls import Call, Step, place_of_caller
from ...pure.readers import is_plain, opening_of
from ...pure.sources import path_of
from ...report.timing import clock
from ..pure_call import PureCall, declare_pure, file_function, pure_hook, reader
from ..recordings import RATE, sound
from . import SOUNDFILE, pcm


def _bind_opening(file: Any, mode: Any = "r") -> tuple[Any, dict[str, Any]] | None:
    is_flac = (path_of(file) or "").lower().endswith(".flac")
    return (file, {}) if is_flac and type(mode) is str and mode in ("r", "rb") else None


def _hook_read(call: Call, stock: Function) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch, opening = call.fetch(), opening_of(self)
        # In a lossy format the samples after a seek depend on what was read before. Raw ones cost too little.
        if fetch is None or opening is None or self.closed or self.format != "FLAC" or not is_plain(self, call):
            return stock(self, *arguments, **keywords)
        step = Step((self.tell(), *arguments, keywords), lambda _: (stock(self, *arguments, **keywords), self.tell()))
        samples, position = call.remembered(fetch, place_of_caller(), opening.contents(), [step])
        if self.tell() != position:
            start = clock()
            self.seek(position)
            fetch.timing.overhead += clock() - start
        return samples

    return hook


def _probe(folder: str) -> Callable[[], Any]:
    soundfile, path = sys.modules["soundfile"], f"{folder}/sound.flac"
    soundfile.write(path, sound(), RATE)

    def calls() -> Any:
        with soundfile.SoundFile(path) as file, open(path, "rb") as opened:
            parts = file.read(100, "int16"), file.read(300, always_2d=True), file.tell()
            return parts, soundfile.read(path, dtype="float32"), soundfile.read(opened, start=7), opened.tell()

    return calls


declare_pure(
    PureCall(
        "soundfile",
        covers="`soundfile.read` of a path, an open file or a `BytesIO`; `SoundFile.read` of a FLAC file. A 16-bit WAV "
        "file is instead converted to floats faster, from the first epoch.",
        refuses="`out=`",
        bindings=[
            file_function(SOUNDFILE, "soundfile", "read"),
            reader(SOUNDFILE, "soundfile", "SoundFile", _bind_opening, handle=None),
            pure_hook(SOUNDFILE, "soundfile", "SoundFile.read", _hook_read),
            pure_hook(SOUNDFILE, "soundfile", "SoundFile._array_io", pcm.hook_array_io),
        ],
        probe=_probe,
    )
)
