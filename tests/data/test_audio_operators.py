"""Audio operators against torchaudio's, and decoding against libsndfile's."""

import collections
import contextlib
import io

import numpy as np
import pytest
import soundfile
import torch
from stoker import data
from stoker.data import audio
from streams import apply, failure, samples
from torchaudio import transforms

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filterbank")

TIME = np.arange(9001) / 16000
SOUND = (
    0.4 * np.sin([[2000], [5000]] * TIME * (1 + TIME)) + np.random.default_rng(0).normal(0, 0.05, (2, 9001))
).astype(np.float32)


def check_close(ours, theirs, tolerance):
    """As a share of the largest value."""
    theirs = np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert abs(ours - theirs).max() <= tolerance * abs(theirs).max()


def file_of(kind, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, SOUND.T, 16000, subtype, format=kind)
    return file.getvalue()


def reference(file):
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0].T


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(("WAV", it) for it in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")),
        ("FLAC", "PCM_16"),
        ("FLAC", "PCM_24"),
        ("MP3", None),
        ("OGG", None),
    ],
)
def test_decoding(kind, subtype):
    file = file_of(kind, subtype)
    check_close(apply(file, audio.Decode()), reference(file), 0 if subtype else 1e-4)


def test_public_files_decode_alike_or_are_refused(formats):
    decoded = collections.Counter()
    for path in (path for kind in ("wav", "flac", "ogg", "mp3") for path in (formats / kind).rglob(f"*.{kind}")):
        for ours in samples(data.sequence([path.read_bytes()]).map(audio.Decode()), on_error="skip"):
            decoded[path.suffix] += 1
            with contextlib.suppress(soundfile.LibsndfileError):
                check_close(ours, reference(path.read_bytes()), 1e-4)
    assert decoded >= collections.Counter({".wav": 6, ".flac": 6, ".ogg": 3, ".mp3": 2})


def test_an_mp3_is_as_long_as_its_packets():
    # Noise takes the most bits, so the start of this file suggests that it is far shorter than it is.
    sound = np.r_[np.random.default_rng(0).normal(0, 0.2, 22050), 0.2 * np.sin(np.arange(88200) / 16)]
    soundfile.write(buffer := io.BytesIO(), sound, 44100, format="MP3", bitrate_mode="VARIABLE", compression_level=0.3)
    file = buffer.getvalue()
    whole = apply(file, audio.Decode())
    assert whole.shape == (1, len(sound))
    # The first packet has the count of the others, and the encoder's delay of 1105 frames.
    bare = apply(file[file.index(b"\xff\xfb", 4) :], audio.Decode())
    assert np.array_equal(bare[:, 1105 : 1105 + len(sound)], whole)
    joined = apply(file + file, audio.Decode())
    assert joined.shape[1] == 2 * bare.shape[1] - 1105 and np.array_equal(joined[:, : len(sound)], whole)


def stating(size, file):
    at = file.index(b"data") + 4
    sizes = [number.to_bytes(4, "little") for number in (min(size + at - 4, 2**32 - 1), size)]
    return b"RIFF" + sizes[0] + file[8:at] + sizes[1] + file[at + 4 :]


def test_a_wav_is_as_long_as_its_sound():
    file = file_of("WAV")
    unfinished = [stating(size, file) for size in (0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)]
    tagged = [file + tail for tail in (b"LIST\0\4\0\0" + b"x" * 1024, b"TAG" + b"x" * 125, bytes(4096))]
    for other in unfinished + tagged:
        check_close(apply(other, audio.Decode()), reference(file), 0)


def holed(file):
    return file[: len(file) * 2 // 3] + bytes(50) + file[len(file) * 2 // 3 + 50 :]


def piped(flac):
    return flac[:22] + bytes(20) + flac[42:]


def test_a_flac_needs_no_stated_length():
    check_close(apply(piped(file_of("FLAC")), audio.Decode()), reference(file_of("FLAC")), 0)


DAMAGED = {
    "holed FLAC with no length": holed(piped(file_of("FLAC"))),
    "empty": b"",
    "text": b"not a sound" * 99,
    **{f"short {kind}": file_of(kind)[:-900] for kind in ("WAV", "FLAC", "OGG")},
    "short MP3": file_of("MP3")[:3000],
    "short tagged FLAC": b"ID3\4\0\0\0\0\0\x10" + bytes(16) + file_of("FLAC")[:-900],
    **{f"holed {kind}": holed(file_of(kind)) for kind in ("FLAC", "OGG")},
    "unfinished WAV": stating(4000, file_of("WAV")),
    **{f"joined {kind}": file_of(kind) * 2 for kind in ("WAV", "FLAC", "OGG")},
}


@pytest.mark.parametrize("file", DAMAGED.values(), ids=DAMAGED)
def test_damaged_files_are_errors(file):
    assert failure(data.sequence([file]).map(audio.Decode())).step == "Decode"


def test_decoding_to_one_rate_and_channel():
    expected = transforms.Resample(16000, 8000)(torch.from_numpy(SOUND).mean(0, keepdim=True))
    check_close(apply(file_of("WAV", "FLOAT"), audio.Decode(8000, mono=True)), expected, 1e-4)


def test_a_file_at_another_rate_than_was_stated_is_an_error():
    assert "16000 frames a second" in str(
        failure(data.sequence([file_of("WAV")]).map(audio.Decode()).map(audio.Resample(44100, 8000)))
    )


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        *(
            ("Resample", {"orig_freq": a, "new_freq": b})
            for a, b in ((48000, 8000), (44100, 16000), (8000, 22050), (9, 9))
        ),
        ("Resample", {"new_freq": 12000, "resampling_method": "sinc_interp_kaiser", "lowpass_filter_width": 16}),
        ("Spectrogram", {}),
        ("Spectrogram", {"n_fft": 255, "win_length": 100, "hop_length": 33, "pad": 7, "power": 1, "normalized": True}),
        ("Spectrogram", {"n_fft": 512, "power": None, "center": False}),
        ("Spectrogram", {"power": 1.5, "pad_mode": "constant"}),
        ("MelSpectrogram", {}),
        ("MelSpectrogram", {"n_mels": 80, "f_min": 50, "f_max": 7000, "norm": "slaney", "mel_scale": "slaney"}),
    ],
    ids=str,
)
def test_steps_on_waveforms(name, keywords):
    check_close(
        apply(SOUND, getattr(audio, name)(**keywords)),
        getattr(transforms, name)(**keywords)(torch.from_numpy(SOUND)),
        1e-4,
    )


def test_steps_on_spectrograms():
    spectrum = transforms.Spectrogram(power=None)(torch.from_numpy(SOUND))
    power = spectrum.abs() ** 2
    check_close(apply(spectrum, audio.Magnitude(2)), power, 1e-4)
    check_close(apply(power, audio.MelScale(256, 8000)), transforms.MelScale(256, 8000)(power), 1e-4)
    check_close(apply(power, audio.AmplitudeToDB(top_db=40)), transforms.AmplitudeToDB(top_db=40)(power), 1e-4)
    for rate in (0.8, 1.3):
        ours, theirs = audio.TimeStretch(fixed_rate=rate), transforms.TimeStretch(fixed_rate=rate)
        check_close(apply(power, ours), theirs(power + 0j).abs(), 1e-4)
        # torchaudio sums its phases in single precision.
        check_close(apply(spectrum, ours), theirs(spectrum), 2e-3)


@pytest.mark.parametrize(
    ("name", "keywords", "across"),
    [("TimeMasking", {}, 1), ("TimeMasking", {"p": 0.3}, 1), ("FrequencyMasking", {}, 2)],
)
def test_masks_have_torchaudios_distribution(name, keywords, across):
    ones = np.ones((1, 12, 20), np.float32)
    torch.manual_seed(0)
    theirs = np.concatenate([getattr(transforms, name)(10, **keywords)(torch.from_numpy(ones)) for _ in range(4000)])
    ours = np.concatenate(samples(data.sequence([ones]).repeat(4000).map(getattr(audio, name)(10, **keywords))))
    assert np.array_equal(ours.min(across), ours.max(across))
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.04)
