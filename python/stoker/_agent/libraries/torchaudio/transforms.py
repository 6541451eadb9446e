"""Remembers torchaudio's deterministic transforms. Neighbours in a `Sequential` are one chain.

Models hold these too, so the hook is on `__call__`: TorchScript compiles `forward`, and must find the library's own.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from types import FrameType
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
# The hook of each class.
_hooks: dict[type, Function] = {}


class _Passing:
    """The result of a run of transforms, on its way through those after the first. Only `Sequential`'s loop sees it."""

    def __init__(self, value: Any, transforms_left: int) -> None:
        self._value, self._left = value, transforms_left

    def passed(self) -> Any:
        self._left -= 1
        return self if self._left else self._value


def _may_join(module: Any) -> bool:
    kind = type(module)
    if kind not in _hooks or kind.__call__ is not _hooks[kind]:
        return False
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _run_from(first: Any, caller: FrameType) -> list[Any]:
    """The transforms that the caller is sure to call in turn, starting with the `first`."""
    container = torch.nn.modules.container
    if caller.f_code.co_name != "forward" or caller.f_code.co_filename != container.__file__ or not _may_join(first):
        return [first]
    sequence = caller.f_locals.get("self")
    modules = list(sequence) if type(sequence) is container.Sequential else []
    places = [at for at, module in enumerate(modules) if module is first]
    return list(takewhile(_may_join, modules[places[0] :])) if len(places) == 1 else [first]


def _stock_of(module: Any, owner: Any) -> Any:
    # Tracers replace the method of `Module` itself.
    return super(owner, module).__call__


def _hook(owner: Any, call: Call, _stock: Function) -> Function:
    def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if arguments and type(arguments[0]) is _Passing:
            return arguments[0].passed()
        fetch = None if is_dynamo_compiling() or type(self) is not owner else call.fetch()
        if fetch is None or len(arguments) != 1 or keywords:
            return _stock_of(self, owner)(*arguments, **keywords)
        samples, caller = arguments[0], sys._getframe(1)
        steps = [Step(module, _stock_of(module, type(module))) for module in _run_from(self, caller)]
        result = call.remembered(fetch, (id(caller.f_code), caller.f_lasti), samples, steps, samples)
        return _Passing(result, len(steps)).passed()

    _hooks[owner] = hook
    return hook


def _install(module: Any, name: str) -> None:
    for kind in _NAMES:
        install_hook(TORCHAUDIO, module, f"{kind}.__call__", name, partial(_hook, getattr(module, kind, None)))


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
        covers=", ".join(f"`{name}`" for name in _NAMES) + ". Neighbours in a `Sequential` share one entry.",
        refuses="Subclasses, modules with hooks, scripted or compiled ones",
        bindings=[Binding("torchaudio.transforms._transforms", _install)],
        probe=_probe,
    )
)
