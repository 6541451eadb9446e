"""Audio operators, with torchaudio's names and arguments.

A waveform is float32 `[channel, time]`, and a spectrogram is `[channel, frequency, time]`.
"""

from dataclasses import KW_ONLY, dataclass

from ._plan.operator import Operator

__all__ = [
    "AmplitudeToDB",
    "Decode",
    "FrequencyMasking",
    "Magnitude",
    "MelScale",
    "MelSpectrogram",
    "Resample",
    "Spectrogram",
    "TimeMasking",
    "TimeStretch",
]


@dataclass(frozen=True)
class Decode(Operator):
    """Decodes WAV, FLAC, MP3 or Ogg Vorbis. It can average the channels, and resample each file to one rate."""

    sample_rate: int | None = None
    mono: bool = False


@dataclass(frozen=True)
class Resample(Operator):
    """Changes the rate, through a windowed sinc."""

    orig_freq: int = 16000
    new_freq: int = 16000
    resampling_method: str = "sinc_interp_hann"
    lowpass_filter_width: int = 6
    rolloff: float = 0.99
    beta: float | None = None


@dataclass(frozen=True)
class Spectrogram(Operator):
    """The short-time Fourier transform, with a Hann window. It is complex if `power` is None."""

    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    pad: int = 0
    _: KW_ONLY
    power: float | None = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: str = "reflect"


@dataclass(frozen=True)
class Magnitude(Operator):
    """The magnitudes of a complex spectrogram, to this power."""

    power: float = 1.0


@dataclass(frozen=True)
class MelScale(Operator):
    """Takes a spectrogram of `n_stft` frequencies to the mel scale."""

    n_mels: int = 128
    sample_rate: int = 16000
    f_min: float = 0.0
    f_max: float | None = None
    n_stft: int = 201
    norm: str | None = None
    mel_scale: str = "htk"


@dataclass(frozen=True)
class MelSpectrogram(Operator):
    """`Spectrogram`, and then `MelScale`."""

    sample_rate: int = 16000
    n_fft: int = 400
    win_length: int | None = None
    hop_length: int | None = None
    f_min: float = 0.0
    f_max: float | None = None
    pad: int = 0
    n_mels: int = 128
    _: KW_ONLY
    power: float = 2.0
    normalized: bool = False
    center: bool = True
    pad_mode: str = "reflect"
    norm: str | None = None
    mel_scale: str = "htk"


@dataclass(frozen=True)
class AmplitudeToDB(Operator):
    """Takes a "power" or "magnitude" spectrogram to decibels, at most `top_db` below its peak."""

    stype: str = "power"
    top_db: float | None = None


@dataclass(frozen=True)
class TimeStretch(Operator):
    """Plays a spectrogram at `fixed_rate` times its speed. A real one stays real. The result does not depend on the
    first two arguments."""

    hop_length: int | None = None
    n_freq: int = 201
    fixed_rate: float | None = None


@dataclass(frozen=True)
class TimeMasking(Operator):
    """Zeroes up to this many frames, and at most the share `p` of them."""

    time_mask_param: int
    iid_masks: bool = False
    p: float = 1.0


@dataclass(frozen=True)
class FrequencyMasking(Operator):
    """Zeroes up to this many frequencies."""

    freq_mask_param: int
    iid_masks: bool = False
