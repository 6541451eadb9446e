"""Remembers librosa's resampling and spectrograms."""

import importlib
from collections.abc import Callable
from typing import Any

from ..pure_call import PureCall, declare_pure, function
from ..recordings import RATE, sound
from . import LIBROSA


def _probe(_folder: str) -> Callable[[], Any]:
    librosa, samples = importlib.import_module("librosa"), sound()
    return lambda: (
        librosa.resample(samples, orig_sr=RATE, target_sr=8000),
        librosa.stft(samples, n_fft=256),
        librosa.feature.melspectrogram(y=samples, sr=RATE, n_fft=512, n_mels=20),
        librosa.feature.mfcc(y=samples, sr=RATE, n_fft=512, n_mels=20),
    )


declare_pure(
    PureCall(
        "librosa's features",
        covers="`resample`, `stft`, `feature.melspectrogram` and `feature.mfcc`",
        refuses="A window that is a function",
        bindings=[
            function(LIBROSA, "librosa.core.audio", "resample"),
            function(LIBROSA, "librosa.core.spectrum", "stft"),
            function(LIBROSA, "librosa.feature.spectral", "melspectrogram"),
            function(LIBROSA, "librosa.feature.spectral", "mfcc"),
        ],
        probe=_probe,
    )
)
