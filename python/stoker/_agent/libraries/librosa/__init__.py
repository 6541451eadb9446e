"""librosa's pure calls."""

from ...pure.library import Library
from ..soundfile import BINARIES

LIBROSA = Library(
    ("librosa", "soundfile", "soxr"),
    uses=("scipy", "numba", "audioread", "resampy", "samplerate", "decorator", "lazy_loader", "joblib", "cffi"),
    binaries=rf"{BINARIES}|/soxr/[^/]*$",
)
