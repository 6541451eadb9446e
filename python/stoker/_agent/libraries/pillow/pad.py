"""Hooks the functions of `PIL.ImageOps` that would otherwise read or paste pixels."""

from typing import Any

from ...._native import Recipe
from ...lazy.image import image_of
from ...patching import Function, replace
from .core import fill_color, record_call


def install(module: Any) -> None:
    replace(module, "autocontrast", lambda stock: _hook_histogram(stock, "autocontrast", Recipe.autocontrast))
    replace(module, "equalize", lambda stock: _hook_histogram(stock, "equalize", Recipe.equalize))
    replace(module, "expand", _hook_expand)


def _hook_histogram(stock: Function, operator: str, extend: Function) -> Function:
    def hook(image: Any, *arguments: Any, **keywords: Any) -> Any:
        core = None if arguments or keywords else record_call(image, operator, extend, stock)
        return image._new(core) if core else stock(image, *arguments, **keywords)

    return hook


def four_sides(border: Any) -> tuple[int, ...]:
    """Left, top, right and bottom, from one, two or four numbers."""
    return (border,) * 4 if not isinstance(border, tuple) else border * 2 if len(border) == 2 else border


def _hook_expand(stock: Function) -> Function:
    def hook(image: Any, border: Any = 0, fill: Any = 0) -> Any:
        def extend(recipe: Recipe) -> Recipe | None:
            # Versions of Pillow differ in whether they keep it.
            if "transparency" in image.info:
                return None
            return recipe.pad(four_sides(border), "constant", fill_color(image.mode, fill))

        core = record_call(image, "pad", extend, stock, border, fill)
        return image_of(core) if core else stock(image, border, fill)

    return hook
