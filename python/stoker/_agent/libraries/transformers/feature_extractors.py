"""Remembers what Hugging Face's feature extractors make of sound."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from ...pure.library import Library
from ..pure_call import PureCall, arrays_first, declare_pure, function
from ..recordings import RATE, sound

# By model. None of them has a random generator of its own, whose draws would go unnoticed.
_EXTRACTORS = {
    "whisper": "WhisperFeatureExtractor",
    "wav2vec2": "Wav2Vec2FeatureExtractor",
    "seamless_m4t": "SeamlessM4TFeatureExtractor",
    "speech_to_text": "Speech2TextFeatureExtractor",
    "audio_spectrogram_transformer": "ASTFeatureExtractor",
    "speecht5": "SpeechT5FeatureExtractor",
    "clap": "ClapFeatureExtractor",
    "parakeet": "ParakeetFeatureExtractor",
    "gemma3n": "Gemma3nAudioFeatureExtractor",
}
_MODULES = {model: f"transformers.models.{model}.feature_extraction_{model}" for model in _EXTRACTORS}
EXTRACTORS = Library(
    (
        *_MODULES.values(),
        *(
            f"transformers.{it}"
            for it in ("audio_utils", "feature_extraction_utils", "feature_extraction_sequence_utils")
        ),
        "transformers.utils.generic",
        "torchaudio.compliance",
    ),
    uses=("librosa", "scipy", "huggingface_hub"),
    results=("BatchFeature",),
)


def _bind(extractor: Any, *arguments: Any, **keywords: Any) -> tuple[Any, Any] | None:
    inputs = arrays_first(*arguments, **keywords)
    # Without a sampling rate it logs a warning, which a hit would not.
    level = sys.modules["logging"].getLogger("transformers").getEffectiveLevel()
    return inputs and (inputs[0], (*inputs[1], extractor, level))


def _probe(_folder: str) -> Callable[[], Any]:
    extractor, samples = importlib.import_module(_MODULES["whisper"]).WhisperFeatureExtractor(chunk_length=1), sound()
    return lambda: (
        extractor(samples, sampling_rate=RATE, return_tensors="pt"),
        extractor([samples, samples[:999]], sampling_rate=RATE, return_attention_mask=True),
    )


declare_pure(
    PureCall(
        "Hugging Face's feature extractors",
        covers=", ".join(f"`{name}`" for name in _EXTRACTORS.values()),
        refuses="Subclasses, dither, samples in Python's lists, calls that log a warning",
        bindings=[
            function(EXTRACTORS, _MODULES[model], f"{name}.__call__", _bind) for model, name in _EXTRACTORS.items()
        ],
        probe=_probe,
    )
)
