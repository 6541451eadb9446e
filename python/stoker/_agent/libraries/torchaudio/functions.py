"""Remembers torchaudio's functions that resample, and that make spectrograms and filter banks."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from ..pure_call import PureCall, declare_pure, function
from ..recordings import RATE, sound
from . import TORCHAUDIO


def _probe(_folder: str) -> Callable[[], Any]:
    torchaudio, samples = sys.modules["torchaudio"], torch.from_numpy(sound())[None]
    kaldi = torchaudio.compliance.kaldi
    return lambda: (
        torchaudio.functional.resample(samples, RATE, 11025),
        torchaudio.functional.spectrogram(samples, 0, torch.hann_window(200), 200, 100, 200, None, False),
        [features(samples) for features in (kaldi.fbank, kaldi.mfcc, kaldi.spectrogram)],
    )


declare_pure(
    PureCall(
        "torchaudio's functions",
        covers="`functional.resample` and `spectrogram`; `compliance.kaldi.fbank`, `mfcc` and `spectrogram`",
        refuses="Dither",
        bindings=[
            *(function(TORCHAUDIO, "torchaudio.functional.functional", it) for it in ("resample", "spectrogram")),
            *(function(TORCHAUDIO, "torchaudio.compliance.kaldi", it) for it in ("fbank", "mfcc", "spectrogram")),
        ],
        probe=_probe,
    )
)
