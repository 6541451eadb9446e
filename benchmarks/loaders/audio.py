"""Speech: Whisper's features, and torchaudio's resampling, mel spectrogram and SpecAugment."""

import functools

import soundfile
import torch

from . import Counted, Mapped, files, shuffled


def whisper_flac(folder: str) -> Counted:
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor()

    def features(path: str) -> torch.Tensor:
        wave, rate = soundfile.read(path, dtype="float32")
        result: torch.Tensor = extractor(wave, sampling_rate=rate, return_tensors="pt").input_features[0]
        return result

    return shuffled(Mapped(files(folder, "audio/*.flac"), features), 8)


def mel(folder: str) -> Counted:
    from torchaudio import transforms as t

    spectrogram = t.Resample(44100, 16000), t.MelSpectrogram(16000, 400, hop_length=160, n_mels=80), t.AmplitudeToDB()
    steps = torch.nn.Sequential(*spectrogram, t.FrequencyMasking(27), t.TimeMasking(100))

    def features(path: str) -> torch.Tensor:
        wave, _ = soundfile.read(path, dtype="float32")
        result: torch.Tensor = steps(torch.from_numpy(wave)[None])[0].T
        return result

    collate = functools.partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    return shuffled(Mapped(files(folder, "audio/*.wav"), features), 8, collate_fn=collate)
