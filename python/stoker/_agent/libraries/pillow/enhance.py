"""Hooks `PIL.ImageEnhance`, whose classes blend an image with a "degenerate" one that they make in advance."""

import sys
from typing import Any

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import image_of, snapshot
from ...patching import Function, replace
from ..declaration import Binding, Operator, add_bindings, declare
from .bindings import on_core, record
from .core import recorded_core

_MODULE = "PIL.ImageEnhance"
# Each class's operator, which has the same name in Rust.
_OPERATORS = {"Brightness": "brightness", "Contrast": "contrast", "Color": "saturation", "Sharpness": "sharpness"}


def _install_base(module: Any, _: str) -> None:
    module._Enhance.__getattr__ = _finish_constructing
    replace(module._Enhance, "enhance", _hook_enhance)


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
    enhance = on_core(lambda image, kind, factor: stock(kind(image), factor))

    def hook(self: Any, factor: Any) -> Any:
        state, name = vars(self), type(self).__name__
        if (pending := state.get("_stoker")) is not None and "degenerate" not in state:
            (_, core, copy), fixed = pending, snapshot(factor)
            unchanged = core.core is None and getattr(self.image, "_im", None) is core
            result = unchanged and current.fetch and record(copy, _OPERATORS[name], _step, enhance, (type(self), fixed))
            if result:
                # The result has the degenerate image's `info`, and only these two derive that from the original.
                return copy._new(result) if name in ("Color", "Sharpness") else image_of(result)
        return stock(self, factor)

    return hook


def _step(recipe: Recipe, kind: type, factor: Any) -> Recipe | None:
    return recipe.then(_OPERATORS[kind.__name__], factor)


def _operator(name: str) -> Operator:
    def install(module: Any, _: str) -> None:
        kind = getattr(module, name)
        replace(kind, "__init__", lambda stock: _hook_constructor(stock, kind))

    def probe(image: Any) -> list[Any]:
        enhancer = getattr(sys.modules[_MODULE], name)(image)
        return [enhancer.enhance(factor) for factor in (0, 0.37, 1, 1.9, -0.2)]

    return Operator(
        _OPERATORS[name],
        takes="image",
        covers=f"`ImageEnhance.{name}`",
        refuses="",
        native=[_OPERATORS[name]],
        bindings=[Binding(_MODULE, install)],
        probe=probe,
    )


add_bindings(Binding(_MODULE, _install_base))
for _name in _OPERATORS:
    declare(_operator(_name))
