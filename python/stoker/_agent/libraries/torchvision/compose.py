"""Runs a `Compose` with shortcuts for the transforms that nearly every one has. From the cache, their Python would cost
more than their pixels. Any other transform is called as it would be.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from itertools import takewhile
from types import BuiltinFunctionType
from typing import Any

import torch
from PIL import Image
from torch.nn.modules import module as modules

from ...lazy.fetch import Fetch, current
from ...lazy.lookup_table import bytes_of
from ...lazy.replay import modes_are_active
from ...patching import Function, Originals, replace
from ..declaration import Binding, Operator, declare
from . import shortcuts

_V1, _V2 = "torchvision.transforms", "torchvision.transforms.v2"
# The transforms that make a tensor or change it pointwise, with their settings.
_CONVERSIONS = {
    "ToTensor": (),
    "PILToTensor": (),
    "ToImage": (),
    "ToPureTensor": (),
    "ConvertImageDtype": ("dtype",),
    "ToDtype": ("dtype", "scale"),
    "Normalize": ("mean", "std", "inplace"),
}
_FLIPS = {
    "RandomHorizontalFlip": Image.Transpose.FLIP_LEFT_RIGHT,
    "RandomVerticalFlip": Image.Transpose.FLIP_TOP_BOTTOM,
}
_METHODS = ("forward", "get_params", "make_params", "transform", "check_inputs")
_INSTANCE_PATCHES = frozenset((*_METHODS, "_compiled_call_impl"))
_FUNCTIONS = (
    *("resized_crop", "crop", "resize", "hflip", "vflip", "horizontal_flip", "vertical_flip", "to_tensor"),
    *("pil_to_tensor", "to_image", "to_dtype", "convert_image_dtype", "normalize"),
)


class _Version:
    """v1 or v2 of the transforms."""

    def __init__(self, package: Any, operator: str) -> None:
        self._operator, is_v2 = operator, package.__name__ == _V2
        self.conversions = {kind: it for name, it in _CONVERSIONS.items() if (kind := getattr(package, name, None))}
        self.shortcuts: dict[type, Callable[[Any, Any], Any]] = {
            package.RandomResizedCrop: functools.partial(shortcuts.resized_crop, is_v2=is_v2),
            **{getattr(package, name): functools.partial(shortcuts.flip, method=it) for name, it in _FLIPS.items()},
        }
        kinds = [*self.conversions, *self.shortcuts]
        paths = [f"{kind.__name__}.{name}" for kind in kinds for name in _METHODS if hasattr(kind, name)]
        paths += [f"{kind.__name__}.__call__" for kind in kinds if not issubclass(kind, torch.nn.Module)]
        paths += [f"functional.{name}" for name in _FUNCTIONS if hasattr(package.functional, name)]
        pil = "functional._geometry._FP" if is_v2 else "functional.F_pil"
        self.skipped = (
            Originals("torchvision", package, *paths, *(f"{pil}.{it}" for it in ("crop", "resize", "hflip", "vflip"))),
            Originals("PIL", Image.Image, "crop", "resize", "transpose"),
            Originals("torch", torch.nn.Module, "__call__", "_call_impl"),
        )

    def may_skip(self, fetch: Fetch) -> bool:
        """Whether nothing could tell that calls were skipped."""
        if modules._global_forward_hooks or modules._global_forward_pre_hooks or modes_are_active():
            return False
        rand, randint, empty = map(type, (torch.rand, torch.randint, torch.empty))
        is_torch_intact = rand is randint is empty is BuiltinFunctionType and torch.get_default_dtype() is torch.float32
        return is_torch_intact and all(map(Originals.are_intact, self.skipped)) and bool(fetch.variant(self._operator))

    def convert(self, transforms: Sequence[Any], value: Any, fetch: Fetch) -> tuple[Any, int]:
        """The result of the conversions that the transforms start with, or None; and how many those are."""
        run = list(takewhile(lambda it: type(it) in self.conversions and _is_plain(it), transforms))
        settings = [getattr(it, name) for it in run for name in self.conversions[type(it)]]
        return shortcuts.convert(run, settings, value, fetch), len(run)


# By the class of a transform. Either version's `Compose` may hold the other's transforms.
_versions: dict[type, _Version] = {}


def _run(transforms: Sequence[Any], value: Any, fetch: Fetch) -> Any:
    start, allowed = 0, None
    while start < len(transforms):
        transform, result, count = transforms[start], None, 1
        kind = type(transform)
        version = _versions.get(kind)
        is_known = version and _is_plain(transform) and (kind in version.shortcuts or shortcuts.may_convert(value))
        if not version or not is_known:
            # Any other transform may change anything.
            allowed = None
        elif version is not allowed:
            allowed = version if current.fetch is fetch and version.may_skip(fetch) else None
        if allowed and kind in allowed.shortcuts:
            result = allowed.shortcuts[kind](transform, value)
        elif allowed:
            result, count = allowed.convert(transforms[start:], value, fetch)
        value, start = (transform(value), start + 1) if result is None else (result, start + count)
    return value


def _is_plain(transform: Any) -> bool:
    own = vars(transform)
    return not own.get("_forward_hooks") and not own.get("_forward_pre_hooks") and _INSTANCE_PATCHES.isdisjoint(own)


def _install(package: Any, operator: str) -> None:
    version = _Version(package, operator)
    _versions.update(dict.fromkeys([*version.conversions, *version.shortcuts], version))

    def make_hook(stock: Function) -> Function:
        def hook(self: Any, *inputs: Any, **keywords: Any) -> Any:
            fetch = None if torch.compiler.is_compiling() else current.fetch
            is_usual = len(inputs) == 1 and not keywords
            if fetch and is_usual and type(self.transforms) in (list, tuple) and fetch.variant(operator):
                return _run(self.transforms, inputs[0], fetch)
            return stock(self, *inputs, **keywords)

        return hook

    replace(package.Compose, "forward" if package.__name__ == _V2 else "__call__", make_hook)


def _probe(name: str, image: Any) -> list[Any]:
    """It puts the generator back as it was."""
    t, generator = sys.modules[name], torch.default_generator
    tensor = [t.ToImage(), t.ToDtype(torch.float32, scale=True)] if name == _V2 else [t.ToTensor()]
    flips = t.RandomHorizontalFlip(), t.RandomVerticalFlip(0.3)
    state = generator.get_state()
    try:
        generator.manual_seed(0)
        # No box fits the second's ratios.
        crops = t.RandomResizedCrop(8), t.RandomResizedCrop((5, 9), (0.9, 1), (3, 4), t.InterpolationMode.BICUBIC)
        composed = [t.Compose([crop, *flips, *tensor, t.Normalize([0.4], [0.3])]) for crop in crops]
        return [*(each(image) for each in composed for _ in range(12)), (bytes_of(generator.get_state()),)]
    finally:
        generator.set_state(state)


for _name, _package in (("Compose", _V1), ("v2's Compose", _V2)):
    declare(
        Operator(
            _name,
            takes="tensor",
            covers="Less Python for `RandomResizedCrop`, the flips, and the steps from to-tensor to `Normalize`",
            refuses="Several inputs, subclasses, hooks on modules, a default dtype other than `float32`",
            native=[],
            bindings=[Binding(_package, _install)],
            probe=functools.partial(_probe, _package),
        )
    )
