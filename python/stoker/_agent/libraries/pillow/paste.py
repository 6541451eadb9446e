"""`Image.paste`, which works in place: the image is given a new recorded core.

That is right only if nothing else can see its old pixels. So it must be recorded already, or be a canvas from
`Image.new` that no `ImageDraw`, pixel access object or Arrow array shares.
"""

import sys
import weakref
from contextlib import suppress
from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.fetch import Fetch, current
from ...lazy.image import BAD_ARGUMENTS, CHANNELS, CORE, Core, RecordedCore, adopt, combine, image_of
from ...patching import Function, replace
from .. import samples
from ..declaration import Binding, Operator, declare
from .bindings import fill_color
from .core import recorded_core

# By the id of the core that each was made with.
_canvases: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def _references(image: Any) -> int:
    return sys.getrefcount(image._im)


_UNSHARED = _references(Image.new("L", (1, 1)))


def _is_private_canvas(image: Any) -> bool:
    return _canvases.get(id(image._im)) is image and _references(image) == _UNSHARED


def _install(module: Any, operator: str) -> None:
    def hook_new(stock: Function) -> Function:
        def new(*arguments: Any, **keywords: Any) -> Any:
            image = stock(*arguments, **keywords)
            if current.fetch is not None:
                _canvases[id(image._im)] = image
            return image

        return new

    def hook_export(stock: Function) -> Function:
        def export(self: Any, *arguments: Any, **keywords: Any) -> Any:
            _canvases.pop(id(self._im), None)
            return stock(self, *arguments, **keywords)

        return export

    def hook_paste(stock: Function) -> Function:
        def paste(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if current.fetch is not None:
                with suppress(*BAD_ARGUMENTS):
                    before = recorded_core(self)
                    core = _record(operator, current.fetch, self, *arguments, **keywords)
                    # Another thread may have written to the old pixels meanwhile.
                    if core and (self._im is before if before else _is_private_canvas(self)):
                        self._im, self.readonly = core, 0
                        return None
            else:
                _canvases.pop(id(self._im), None)
            return stock(self, *arguments, **keywords)

        return paste

    replace(module, "new", hook_new)
    if hasattr(module.Image, "__arrow_c_array__"):
        replace(module.Image, "__arrow_c_array__", hook_export)
    replace(module.Image, "paste", hook_paste)


def _record(operator: str, fetch: Fetch, image: Any, im: Any, box: Any = None, mask: Any = None) -> RecordedCore | None:
    if isinstance(box, Image.Image) and mask is None:
        box, mask = None, box
    box, is_color = (0, 0) if box is None else box, not isinstance(im, Image.Image)
    if type(box) is not tuple or len(box) not in (2, 4) or any(type(it) is not int for it in box):
        return None
    # Pillow reads the rows that it is overwriting.
    if image.mode not in ("L", "RGB") or im is None or im is image or mask is image:
        return None
    if mask is not None and not (isinstance(mask, Image.Image) and mask.mode in ("L", "RGBA")):
        return None
    needs_converting = not is_color and im.mode != image.mode and (image.mode, im.mode) != ("RGB", "RGBA")
    if (is_color and mask is None and len(box) == 2) or (needs_converting and not _converts_quietly(im)):
        return None
    if len(box) == 2:
        width, height = (mask if is_color and mask is not None else im).size
        box = (*box, box[0] + width, box[1] + height)

    # Taking in pixels from Python pays only if it keeps a recorded image from being computed.
    if not ((not is_color and recorded_core(im)) or recorded_core(image)) or not fetch.variant(operator):
        return None
    if not recorded_core(image) and not _is_private_canvas(image):
        return None
    source = None if is_color else im.convert(image.mode) if needs_converting else im
    images = [it for it in (image, source, mask) if it is not None]
    cores = {id(it): _input(it, fetch) for it in {id(it): it for it in images}.values()}
    inputs = [core for it in images if (core := cores[id(it)])]
    if len(inputs) < len(images):
        return None

    return combine(operator, inputs, _step, _stock, (im if is_color else None, box))


def _converts_quietly(image: Any) -> bool:
    return image.mode in CHANNELS and "transparency" not in image.info


def _input(image: Any, fetch: Fetch) -> RecordedCore | None:
    core = recorded_core(image)
    if core is not None and core.is_open():
        return core
    # Loading is the stock call's to do, since it may raise.
    is_loaded = type(image) is Image.Image and type(image._im) in (CORE, RecordedCore)
    return adopt(image.im, fetch, tuple(CHANNELS)) if is_loaded else None


def _step(recipe: Recipe, *others: Any) -> Recipe | None:
    *recipes, color, box = others
    return recipe.then("paste", recipes.pop(0) if color is None else fill_color(recipe.channels, color), box, *recipes)


def _stock(core: Core, *others: Any) -> Core:
    *cores, color, box = others
    image, images = image_of(core.copy()), [image_of(it) for it in cores]
    image.paste(images.pop(0) if color is None else color, box, *images)
    return image.im


def _probe(image: Any) -> list[Any]:
    part = image.crop((3, 2, 33, 27)).transpose(Image.Transpose.ROTATE_180)
    mask, overlay = part.convert("L"), samples.noise_image("RGBA", part.size)
    cases: list[tuple[Any, ...]] = [
        (part, (5, 4)),
        (part, (-7, 20)),
        (part.convert("L"), None),
        (part, (9, -3), mask),
        (part, overlay),
    ]
    cases += [("teal", (4, 5, 30, 70)), (77, (2, 3), mask), ("teal", (2, 3), overlay)]
    if image.mode == "RGB":
        cases += [(overlay, (1, 2)), (overlay, (30, 2), overlay)]
    results = [image.copy() for _ in cases]
    for result, case in zip(results, cases, strict=True):
        result.paste(*case)
    canvas = Image.new(image.mode, (70, 60), "teal")
    canvas.paste(image, (8, 11))
    return [*results, canvas]


declare(
    Operator(
        "paste",
        takes="image",
        covers="`Image.paste` of an image or a colour, with or without a mask, also onto a canvas from `Image.new`",
        refuses="Masks in mode 1, a canvas that an `ImageDraw` still holds, other images made in Python as the target",
        native=["paste"],
        bindings=[Binding("PIL.Image", _install)],
        probe=_probe,
    )
)
