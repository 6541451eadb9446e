"""Remembers torchaudio's deterministic transforms.

Models hold these too, so the hook is on `__call__`: TorchScript compiles `forward`, and must find the library's own.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ...patching import Function
from ...pure.calls import Call, Step
from ..declaration import Binding
from ..pure_call import PureCall, declare_pure, install_hook
from ..recordings import RATE, sound
from . import TORCHAUDIO

_NAMES = ("Resample", "Spectrogram", "MelSpectrogram", "MelScale", "MFCC", "LFCC", "AmplitudeToDB", "ComputeDeltas")


def _hook(owner: Any, call: Call) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch = None if is_dynamo_compiling() or type(self) is not owner else call.fetch()
        # Tracers replace the method of `Module` itself.
        stock = super(owner, self).__call__
        if fetch is None or len(arguments) != 1 or keywords:
            return stock(*arguments, **keywords)
        caller = sys._getframe(1)
        return call.remembered(
            fetch, (id(caller.f_code), caller.f_lasti), arguments[0], [Step(self, stock)], *arguments
        )

    return hook


def _install(module: Any, name: str) -> None:
    for kind in _NAMES:
        install_hook(
            TORCHAUDIO, module, f"{kind}.__call__", name, lambda call, _, it=kind: _hook(getattr(module, it), call)
        )  # type: ignore[misc]


def _probe(_folder: str) -> Callable[[], Any]:
    transforms, samples = sys.modules["torchaudio"].transforms, torch.from_numpy(sound())[None]
    mel = {"n_mels": 20}
    chains = [
        [transforms.Resample(RATE, 11025), transforms.MelSpectrogram(**mel), transforms.AmplitudeToDB(top_db=80)],
        [transforms.Spectrogram(), transforms.MelScale(**mel), transforms.ComputeDeltas()],
        [transforms.MFCC(n_mfcc=10, melkwargs=mel)],
        [transforms.LFCC(n_filter=20, n_lfcc=10)],
    ]
    return lambda: [torch.nn.Sequential(*chain)(samples) for chain in chains]


declare_pure(
    PureCall(
        "torchaudio's transforms",
        covers=", ".join(f"`{name}`" for name in _NAMES),
        refuses="Subclasses, modules with hooks, scripted or compiled ones",
        bindings=[Binding("torchaudio.transforms._transforms", _install)],
        probe=_probe,
    )
)
