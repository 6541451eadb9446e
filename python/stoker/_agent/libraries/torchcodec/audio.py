"""Remembers what an `AudioDecoder` decodes. `torchaudio.load` and Hugging Face's data sets read through one."""

import importlib
from collections.abc import Callable
from typing import Any

from ...patching import Function
from ...pure.calls import Call, Step, place_of_caller
from ...pure.readers import is_plain, opening_of
from ..pure_call import PureCall, bound, declare_pure, pure_hook, reader
from ..recordings import sound_file
from ._library import TORCHCODEC

_MODULE, _HANDLE = "torchcodec.decoders._audio_decoder", "_decoder"


def _is_empty(start_seconds: Any = 0.0, stop_seconds: Any = None) -> bool:
    return type(start_seconds) in (int, float) and type(stop_seconds) in (int, float) and start_seconds == stop_seconds


def _hook_read(call: Call, stock: Function) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        def read(decoder: Any) -> Any:
            return stock(decoder, *arguments, **keywords)

        fetch, opening = call.fetch(), opening_of(self)
        if opening is None:
            return read(self)
        if bound(_is_empty, arguments, keywords):
            # This is how the sampling rate is asked for. It doesn't move the decoder, which so need not catch up.
            skipped, opening.skipped = opening.skipped, []
            try:
                return read(self)
            finally:
                for each in skipped:
                    opening.skip(self, _HANDLE, each)
        opening.reads += 1
        # The samples of a lossy format, or resampled ones, depend on what the decoder has read before.
        if fetch is None or opening.reads > 1 or not is_plain(self, call):
            return read(self)
        state = (
            getattr(self, "_desired_sample_rate", None),
            getattr(self.metadata, "begin_stream_seconds_from_header", 0),
        )
        has_run: list[bool] = []

        def run(_: None) -> Any:
            has_run.append(True)
            return read(self)

        step = Step((*arguments, keywords, opening.settings, state), run)
        samples = call.remembered(fetch, place_of_caller(), opening.contents(), [step])
        if not has_run:
            opening.skip(self, _HANDLE, read)
        return samples

    return hook


def _probe(folder: str) -> Callable[[], Any]:
    decoder, path = importlib.import_module("torchcodec.decoders").AudioDecoder, sound_file(folder)
    return lambda: (
        decoder(path).get_all_samples(),
        decoder(path, sample_rate=8000).get_samples_played_in_range(0.1, 0.3),
    )


declare_pure(
    PureCall(
        "torchcodec's sound",
        covers="Opening an `AudioDecoder` on a path or on bytes, and its first read; and so `torchaudio.load`",
        refuses="File objects, URLs, playlists, a decoder's later reads",
        bindings=[
            reader(TORCHCODEC, _MODULE, "AudioDecoder", lambda source, **others: (source, others), _HANDLE),
            pure_hook(TORCHCODEC, _MODULE, "AudioDecoder.get_samples_played_in_range", _hook_read),
        ],
        probe=_probe,
    )
)
