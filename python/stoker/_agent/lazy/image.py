"""Stands in for the C object (the *core*) inside a Pillow image, and records what is done to it.

The image around it is a plain `Image`, and Pillow's own Python code runs on it, checks and all. Only the methods
that `libraries.pillow.core` trusts ever see a `RecordedCore`; for anything else it is computed and replaced first.
"""

import copy
import weakref
from collections.abc import Callable
from typing import Any

from PIL import Image

from ..._native import Engine, Recipe, Unusual
from ..report.timing import clock
from ..verify.verifier import Origin
from .fetch import IN_MEMORY, Fetch, contain, current, engine
from .replay import Replay, correction, play, untimed

Core = Any
# It takes a recipe and a call's arguments, and gives the longer recipe, or None if it refuses them.
Step = Callable[..., Recipe | None]

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
CHANNELS = {mode: channels for channels, mode in MODES.items()}
FILTERS = {int(member): member.name for member in Image.Resampling}
# The layout in which Pillow stores each mode, so that moving pixels in or out is a plain copy.
_RAW_MODES = {"L": "L", "RGB": "RGBX", "RGBA": "RGBA", "P": "P", "I;16": "I;16"}
# Taking over a computed image copies it twice, which for a very large one would double the peak of memory.
_MOST_ADOPTED_PIXELS = 1 << 22
_UNCHANGING = {int, float, str, type(None)}
# What the native module raises for arguments of the wrong type or range. Pillow then gets to judge them.
BAD_ARGUMENTS = (TypeError, ValueError, OverflowError, LookupError)
CORE = type(Image.new("L", (1, 1)).im)


def pixels_of(core: Core) -> bytes:
    width, height = core.size
    encoder = Image._getencoder(core.mode, "raw", _RAW_MODES[core.mode])
    encoder.setimage(core, (0, 0, width, height))
    pixels: bytes = encoder.encode(width * height * (1 if core.mode == "L" else 4))[2]
    return pixels


def core_of(pixels: bytes, mode: str, size: tuple[int, int], blank: Core = None) -> Core:
    """With a `blank`, it has that core's palette."""
    core = Image.core.new(mode, size) if blank is None else blank.crop((0, 0, *size))  # type: ignore[attr-defined]
    decoder = Image._getdecoder(mode, "raw", _RAW_MODES[mode])
    decoder.setimage(core, (0, 0, *size))
    decoder.decode(pixels)
    return core


def with_blank(core: Core, blank: Core) -> Core:
    """A copy with the palette of `blank`."""
    copy = blank.crop((0, 0, *core.size))
    copy.paste(core, (0, 0, *core.size))
    return copy


def image_of(core: Core) -> Image.Image:
    """A new image with no `info`."""
    return Image.Image()._new(core)


class RecordedCore:
    """In the modes P and I;16 it has a *blank*: a real core of one pixel, with its mode and palette, that never
    changes. Its recipe then makes the indexes, or a plane of low bytes and one of high bytes."""

    __slots__ = ("__weakref__", "bands", "blank", "core", "generation", "mode", "origin", "recipe", "replay", "size")
    readonly = 0

    def __init__(self, recipe: Recipe, replay: Replay, origin: Origin, fetch: Fetch, blank: Core = None) -> None:
        self.recipe = recipe
        self.replay = replay
        self.origin = origin
        self.generation = fetch.generation
        self.size = recipe.size
        self.blank = blank
        self.bands = recipe.channels if blank is None else 1
        self.mode = MODES[self.bands] if blank is None else blank.mode
        self.core: Core = None
        if recipe.held_bytes > self.size[0] * self.size[1] * self.bands:
            fetch.images.append(weakref.ref(self))

    def is_open(self) -> bool:
        """Whether it still records. One that a dataset kept from an earlier batch would be decoded again and again."""
        fetch = current.fetch
        return fetch is not None and fetch.generation is self.generation and self.core is None

    def pending(self) -> tuple[Recipe, Replay] | None:
        """What it stands for, unless it has been computed, which another thread may do at any moment."""
        try:
            return self.recipe, self.replay
        except AttributeError:
            return None

    def compute(self, reason: str | None = None) -> Core:
        """The real core. Without a `reason`, nothing counts as left to Python."""
        if self.core is not None:
            return self.core
        fetch = current.fetch if self.is_open() else None
        if fetch is not None and reason is not None:
            fetch.leave(self.origin, reason)
        if (pending := self.pending()) is None:
            return self.core
        (recipe, replay), start = pending, clock()
        try:
            if self.mode == "I;16":
                recipe = recipe.then("interleave", (0, 1))  # type: ignore[assignment]
            pixels, cached = (fetch.engine() if fetch else engine()).pixels(recipe, bool(fetch and fetch.spare_time))
        except Unusual as unusual:
            core = play(replay)
            if fetch is not None:
                fetch.leave(self.origin, f"decoding a {unusual}")
        except BaseException as error:
            contain(error)
            core = play(replay)
        else:
            core = core_of(pixels, self.mode, self.size, self.blank)
            self.origin.cached |= cached
            self.origin.seconds += clock() - start
            if fetch is not None:
                fetch.computed = True
            expected = correction(self.origin, replay, lambda stock: _same(stock, core), "image")
            core = core if expected is None else expected
        if self.core is None:
            self.core = core
            del self.recipe, self.replay
        return self.core

    def record(
        self, operator: str, step: Step, stock: Callable[..., Core], arguments: tuple[Any, ...], blank: Core = ...
    ) -> "RecordedCore | None":
        """This and one more step, which is `stock(core, *arguments)`; or None, with this computed. A core that has a
        blank takes only a step that is given the result's `blank`, or None for that."""
        fetch, pending = current.fetch, self.pending()
        if fetch is None or fetch.generation is not self.generation or pending is None:
            self.compute()
            return None
        if not fetch.variant(operator):
            self.compute(f"{operator}, which failed its self-check")
            return None
        try:
            recipe = step(pending[0], *arguments) if self.blank is None or blank is not ... else None
        except BAD_ARGUMENTS:
            recipe = None
        if recipe is None:
            self.compute(f"{{}}: no native {operator} takes this image and these arguments")
            return None
        self.origin.steps.add(operator)
        return RecordedCore(recipe, (pending[1], stock, arguments), self.origin, fetch, None if blank is ... else blank)

    # The rest are the core's own methods. Operators add theirs with `libraries.pillow.bindings.core_method`.

    def __getattr__(self, name: str) -> Any:
        if name in RecordedCore.__slots__:
            raise AttributeError(name)
        if name in ("getpalette", "getpalettemode") and self.blank is not None and self.core is None:
            return getattr(self.blank, name)
        return getattr(self.compute("{} has no native form"), name)

    def copy(self) -> Core:
        fetch, pending = current.fetch, self.pending()
        if fetch is None or pending is None or not self.is_open():
            return self.compute().copy()
        return RecordedCore(*pending, self.origin, fetch, self.blank)


def combine(
    operator: str, cores: list[RecordedCore], step: Step, stock: Callable[..., Core], arguments: tuple[Any, ...]
) -> RecordedCore | None:
    """Records a step with several inputs, which come before the arguments. `stock` must not change any of them."""
    fetch, inputs = current.fetch, [pending for core in cores if core.is_open() and (pending := core.pending())]
    if fetch is None or len(inputs) < len(cores):
        return None
    recipe = step(*(recipe for recipe, _ in inputs), *arguments)
    if recipe is None:
        return None
    # The result is counted and checked as the first of its files.
    origin = next((core.origin for core in cores if core.origin.is_file), cores[0].origin)
    origin.steps.update([operator], *(core.origin.steps.copy() for core in cores))
    return RecordedCore(recipe, ([replay for _, replay in inputs], stock, arguments), origin, fetch)


def snapshot(argument: Any) -> Any:
    """Guards a replay against later changes to a list, an array or a tensor."""
    kind = type(argument)
    if kind in _UNCHANGING:
        return argument
    if kind is tuple or kind is list:
        return tuple(argument if _UNCHANGING.issuperset(map(type, argument)) else map(snapshot, argument))
    return copy.deepcopy(argument) if hasattr(kind, "__setitem__") and not getattr(argument, "grad_fn", 0) else argument


def filter_name(resample: Any) -> str:
    return FILTERS[resample] if isinstance(resample, int) else ""


def _same(first: Core, second: Core) -> bool:
    return image_of(first) == image_of(second)


def adopt(core: Core, fetch: Fetch, modes: tuple[str, ...] = ("L", "RGB")) -> RecordedCore | None:
    """Starts recording from a copy of pixels that Python made."""
    mode, size = core.mode, core.size
    if mode not in modes or not 0 < size[0] * size[1] <= _MOST_ADOPTED_PIXELS or not fetch.timing[IN_MEMORY].is_ours:
        return None
    try:
        recipe = Recipe(pixels_of(core), size, CHANNELS[mode])
    except ValueError:
        return None
    return recorded_pixels(recipe, fetch)


def recorded_pixels(recipe: Recipe, fetch: Fetch) -> RecordedCore:
    """`recipe` is pixels in memory."""
    return RecordedCore(recipe, (None, untimed, (_adopted, recipe)), fetch.admit(recipe.held_bytes, None), fetch)


def _adopted(recipe: Recipe) -> Core:
    return core_of(Engine(None, None).pixels(recipe, False)[0], MODES[recipe.channels], recipe.size)
