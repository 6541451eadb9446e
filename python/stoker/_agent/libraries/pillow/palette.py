"""Images in mode P, which are mostly masks. Their indexes are recorded, and their palette is in the core's blank.

Crops, flips and resizes only move indexes, and are bound with the others. For what else touches the palette, Pillow's
own code runs on one pixel, and so shows what becomes of the palette, the fill and `info`.
"""

import io
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import BAD_ARGUMENTS, CHANNELS, Core, RecordedCore, Step, core_of, image_of, snapshot, with_blank
from ...patching import Function
from .. import samples
from ..declaration import Binding, Operator, declare, hook
from .bindings import on_core
from .core import recorded_core, trust
from .pad import four_sides

_EVERY_INDEX = bytes(range(256))
_AFFINE = Image.Transform.AFFINE
# A call's arguments, those of a call whose first pixel is the fill, and the step, which takes the fill first.
_Call = tuple[tuple[Any, ...], tuple[Any, ...], Step]


def _install(module: Any, operator: str) -> None:
    trust(module.Image.getpalette)
    others = vars(RecordedCore)["convert"]

    def convert(self: RecordedCore, *arguments: Any) -> Core:
        if self.mode != "P" or arguments[0] not in ("L", "RGB"):
            return others(self, *arguments)

        def step(recipe: Recipe, mode: str, *_: Any) -> Recipe | None:
            colors = _convert(core_of(_EVERY_INDEX, "P", (256, 1), self.blank), *arguments)
            return recipe.then("palette", image_of(colors).tobytes(), CHANNELS[mode])

        return self.record(operator, step, _convert, arguments, blank=None) or _convert(self.core, *arguments)

    setattr(RecordedCore, "convert", convert)  # noqa: B010


def _convert(core: Core, *arguments: Any) -> Core:
    return core.convert(*arguments)


def _filling(bind: Callable[..., _Call | None]) -> Callable[[Function], Function]:
    """Hooks a function that moves pixels and fills the rest."""

    def make_hook(stock: Function) -> Function:
        def replayed(core: Core, arguments: tuple[Any, ...], blank: Core) -> Core:
            return with_blank(on_core(stock)(core, *arguments), blank)

        def record(image: Any, arguments: tuple[Any, ...], for_fill: tuple[Any, ...], step: Step) -> Any:
            if (core := recorded_core(image, any_mode=True)) is None:
                return None
            result = stock(image._new(core.blank.copy()), *for_fill)
            blank = result.im
            fill = (blank.getpixel((0, 0)),) * 3
            core = core.record("palette", lambda it, *_: step(it, fill), replayed, (arguments, blank), blank=blank)
            if core is None:
                return None
            result._im, result._size = core, core.size
            return result

        def recording(*arguments: Any, **keywords: Any) -> Any:
            if current.fetch and arguments and isinstance(image := arguments[0], Image.Image) and image.mode == "P":
                with suppress(*BAD_ARGUMENTS):
                    call = bind(*arguments, **keywords)
                    # A stock call that refuses its arguments does so before it loads the image.
                    is_valid = call and call[2](Recipe.outline(image.size, 1), (0, 0, 0))
                    if call and is_valid and (result := record(image, *call)):
                        return result
            return stock(*arguments, **keywords)

        return recording

    return make_hook


def _bind_expand(image: Any, border: Any = 0, fill: Any = 0) -> _Call | None:
    def step(recipe: Recipe, color: tuple[int, ...]) -> Recipe | None:
        return recipe.then("pad", four_sides(border), "constant", color)

    # For a colour, Pillow may search the pixels for an index that is free.
    return ((border, fill), (1, fill), step) if type(fill) is int else None


def _bind_transform(
    image: Any, size: Any, method: Any, data: Any = None, resample: Any = 0, fill: Any = 1, fillcolor: Any = None
) -> _Call | None:
    def step(recipe: Recipe, color: tuple[int, ...]) -> Recipe | None:
        return recipe.then("affine", size, data, "NEAREST", color)

    is_plain = type(size) in (tuple, list) and (fillcolor is None or type(fillcolor) is int) and fill == 1
    if method != _AFFINE or not is_plain or not isinstance(resample, int) or resample != 0:
        return None
    options = (resample, fill, fillcolor)
    return (snapshot(size), method, snapshot(data), *options), ((1, 1), method, (1, 0, 9, 0, 1, 9), *options), step


def _probe(image: Any) -> list[Any]:
    colors = samples.noise(3 * 200)
    file = samples.png(image.size, 3, 8, samples.noise(image.width * image.height), colors)
    mask = sys.modules["PIL.PngImagePlugin"].PngImageFile(io.BytesIO(file))
    padded = sys.modules["PIL.ImageOps"].expand(mask, (1, 2, 0, 4), 255)
    padded.putpalette(mask.getpalette()[::-1])
    turned = mask.transform((47, 41), _AFFINE, (0.9, 0.3, -2.5, -0.2, 1.1, 4), fillcolor=7)
    moved = [mask.resize((70, 21)), mask.crop((-2, 5, 30, 44)), mask.transpose(Image.Transpose.ROTATE_90)]
    return [*moved, padded.copy(), turned, mask.convert("L"), padded.convert("RGB"), turned.convert("RGB")]


declare(
    Operator(
        "palette",
        takes="image",
        covers="In mode P: crops, flips, resizes, pads, affine transforms, `putpalette`, `convert` to L or RGB",
        refuses="A colour as the fill",
        native=["palette", "pad", "affine"],
        bindings=[
            Binding("PIL.Image", _install),
            hook("PIL.Image", "Image.transform", _filling(_bind_transform)),
            hook("PIL.ImageOps", "expand", _filling(_bind_expand)),
        ],
        probe=_probe,
        modes=["L"],
        needs=["PIL.PngImagePlugin"],
    )
)
