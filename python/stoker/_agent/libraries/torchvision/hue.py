"""Hooks the functions for Pillow images that torchvision computes in NumPy. v1 and v2 share them."""

from typing import Any

from ...._native import Recipe
from ...lazy.image import image_of, snapshot
from ...patching import Function, replace
from ..pillow.core import record_call
from ..pillow.pad import four_sides


def install(module: Any) -> None:
    replace(module, "adjust_hue", _hook_hue)
    replace(module, "to_grayscale", _hook_grayscale)
    replace(module, "pad", _hook_pad)


def from_array(core: Any) -> Any:
    """As `Image.fromarray` gives it: a gray image borrows the array's memory, and so is read-only."""
    image = image_of(core)
    image.readonly = int(core.mode == "L")
    return image


def _hook_hue(stock: Function) -> Function:
    def hook(img: Any, hue_factor: Any) -> Any:
        core = None
        if isinstance(hue_factor, float | int) and -0.5 <= hue_factor <= 0.5 and getattr(img, "mode", "") == "RGB":
            shift = int(hue_factor * 255) % 256
            core = record_call(img, "hue", lambda recipe: recipe.hue(shift), stock, hue_factor)
        return image_of(core) if core else stock(img, hue_factor)

    return hook


def _hook_grayscale(stock: Function) -> Function:
    def extend(recipe: Recipe) -> Recipe | None:
        gray = recipe.convert(1)
        return gray and gray.convert(3)

    def hook(img: Any, num_output_channels: Any) -> Any:
        core = record_call(img, "grayscale", extend, stock, 3) if num_output_channels == 3 else None
        return image_of(core) if core else stock(img, num_output_channels)

    return hook


def _hook_pad(stock: Function) -> Function:
    def hook(img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> Any:
        core, border = None, snapshot(padding)
        if padding_mode != "constant" and (fill is None or type(fill) in (int, float, tuple, list)):

            def extend(recipe: Recipe) -> Recipe | None:
                sides = four_sides(border[0] if type(border) is tuple and len(border) == 1 else border)
                return recipe.pad(sides, padding_mode, (0, 0, 0)) if all(type(side) is int for side in sides) else None

            core = record_call(img, "pad from the edges", extend, stock, border, 0, padding_mode)
        return from_array(core) if core else stock(img, padding, fill, padding_mode)

    return hook
