"""The ways to tie an operator to a function of Pillow images.

A `bind` function takes the library's arguments. It gives those to record, safe from later changes, or None to pass the
call on. A `step` takes a recipe and those arguments. It gives the longer recipe, or None to have the image computed.
"""

import functools
from collections.abc import Callable
from typing import Any

from PIL import Image

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import BAD_ARGUMENTS, CHANNELS, MODES, Core, RecordedCore, Step, image_of
from ...patching import Function, replace
from ..declaration import Binding
from .core import recorded_core, trust

Bind = Callable[..., tuple[Any, ...] | None]


def core_method(
    name: str, step: Step, *, bind: Function | None = None, called_by: str | None = None, moves: Function | None = None
) -> Binding:
    """A method of Pillow's C object, so that Pillow's own Python checks the arguments first. `called_by` is the method
    of `Image` that calls it, if its name is another. That must do nothing with a core but call its methods. `moves`
    says of some arguments that the call only moves pixels, so that it suits any mode."""

    def stock(core: Core, *arguments: Any) -> Core:
        return getattr(core, name)(*arguments)

    def install(module: Any, operator: str) -> None:
        def method(self: RecordedCore, *arguments: Any) -> Core:
            if bind is not None:
                arguments = bind(*arguments)
            blank = self.blank if self.blank is not None and moves is not None and moves(*arguments) else ...
            return self.record(operator, step, stock, arguments, blank) or stock(self.core, *arguments)

        setattr(RecordedCore, name, method)
        trust(getattr(module.Image, called_by or name))

    return Binding("PIL.Image", install)


def without_info(_: Any, core: Core) -> Any:
    return image_of(core)


def with_info(image: Any, core: Core) -> Any:
    return image._new(core)


def from_array(_: Any, core: Core) -> Any:
    """As `Image.fromarray` gives it: a gray image borrows the array's memory, and so is read-only."""
    image = image_of(core)
    image.readonly = int(core.mode == "L")
    return image


def image_function(module: str, path: str, bind: Bind, step: Step, result: Function = without_info) -> Binding:
    """A function, or `Class.method`, that takes an image first and gives a new one."""
    owner, _, name = path.rpartition(".")

    def install(it: Any, operator: str) -> None:
        replace(getattr(it, owner) if owner else it, name, lambda stock: hook(operator, stock, bind, step, result))

    return Binding(module, install)


def hook(operator: str, stock: Function, bind: Bind, step: Step, result: Function) -> Function:
    """`result` makes what `stock` would give, from its image and the new core."""
    replayed = on_core(stock)

    def recording(*arguments: Any, **keywords: Any) -> Any:
        if current.fetch is not None and arguments and isinstance(image := arguments[0], Image.Image):
            try:
                bound = bind(*arguments, **keywords)
            except BAD_ARGUMENTS:
                bound = None
            if bound is not None and (core := record(image, operator, step, replayed, bound)):
                return result(image, core)
        return stock(*arguments, **keywords)

    return recording


def on_core(function: Function) -> Function:
    return lambda core, *arguments: function(image_of(core), *arguments).im


def record(image: Any, operator: str, step: Step, stock: Function, arguments: tuple[Any, ...]) -> Core:
    """Records `stock(core, *arguments)`. Gives the result's core, or None."""
    if image._im is None:
        # A stock call that refuses its arguments does so before it loads the image.
        try:
            if step(Recipe.outline(image.size, CHANNELS[image.mode]), *arguments) is None:
                return None
        except BAD_ARGUMENTS:
            return None
    core = recorded_core(image)
    return core and core.record(operator, step, stock, arguments)


def fill_color(channels: int, color: Any) -> tuple[int, ...]:
    """The pixel that Pillow makes of a colour, as three values."""
    whole = type(color) in (int, str) or (type(color) is tuple and all(type(value) is int for value in color))
    if not whole:
        raise TypeError
    return _fill_color(channels, color)


@functools.lru_cache(maxsize=64)
def _fill_color(channels: int, color: Any) -> tuple[int, ...]:
    return tuple((Image.new(MODES[channels], (1, 1), color).tobytes() * 3)[:3])
