"""Hooks `PIL.ImageEnhance`, whose classes blend an image with a "degenerate" one that they make in advance."""

from typing import Any

from ...lazy.image import image_of, snapshot
from ...patching import Function, replace
from .core import record_call, recorded_core

_OPERATORS = {"Brightness": "brightness", "Contrast": "contrast", "Color": "saturation", "Sharpness": "sharpness"}


def install(module: Any) -> None:
    base = module._Enhance
    for name in _OPERATORS:
        kind = getattr(module, name)
        replace(kind, "__init__", lambda stock, kind=kind: _hook_constructor(stock, kind))  # type: ignore[misc]
    base.__getattr__ = _finish_constructing
    replace(base, "enhance", _hook_enhance)


def _hook_constructor(stock: Function, kind: type) -> Function:
    def hook(self: Any, image: Any) -> None:
        core = recorded_core(image) if type(self) is kind else None
        if core is None or core.mode == "RGBA":
            stock(self, image)
        else:
            # The copy keeps the image as it is now, which is what the degenerate one is made from.
            self.image, self._stoker = image, (stock, core, image.copy())

    return hook


def _finish_constructing(self: Any, name: str) -> Any:
    state = vars(self)
    if (pending := state.get("_stoker")) is not None:
        # It is made aside, since another thread may be using this one.
        construct, _, copy = pending
        finished = object.__new__(type(self))
        construct(finished, copy)
        for key, value in vars(finished).items():
            state.setdefault(key, value)
        state.pop("_stoker", None)
    if name not in state:
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
    return state[name]


def _hook_enhance(stock: Function) -> Function:
    def enhance(image: Any, kind: Any, factor: Any) -> Any:
        return stock(kind(image), factor)

    def hook(self: Any, factor: Any) -> Any:
        state, name = vars(self), type(self).__name__
        if (pending := state.get("_stoker")) is not None and "degenerate" not in state:
            (_, core, copy), fixed = pending, snapshot(factor)
            unchanged = core.core is None and getattr(self.image, "_im", None) is core
            result = unchanged and record_call(
                copy, _OPERATORS[name], lambda recipe: recipe.enhance(name, fixed), enhance, type(self), fixed
            )
            if result:
                # The result has the degenerate image's `info`, and only these two derive that from the original.
                return copy._new(result) if name in ("Color", "Sharpness") else image_of(result)
        return stock(self, factor)

    return hook
