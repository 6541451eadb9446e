"""A picture that stands in for a NumPy array of rows, columns and perhaps channels.

No object can pass for an `ndarray`, so one of these lives only inside a call of a library that the agent has hooked,
and what comes out is a real array or a recorded tensor. It never changes: each step gives another. A step that can't
be recorded computes its input and makes the stock call, so every step takes any array, and raises what stock raises.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..._native import Engine, Recipe, Step
from ..report.timing import clock
from ..verify.verifier import Origin
from .class_tests import why_tensors_are_plain
from .fetch import Fetch, contain, current, engine
from .lookup_table import SIDE, LookupTable
from .replay import Replay, correction, modes_are_active, play, untimed
from .storage import LazyStorage
from .tensor import RecordedTensor

Array = NDArray[Any]
# Is given the operator's variant and the recipe of each input. None refuses.
Record = Callable[..., Recipe | None]

# The name under which the steps of this file are declared and timed.
OPERATOR = "arrays"
_BYTE = np.dtype(np.uint8)
_TABLE_TYPES = tuple(map(np.dtype, ("uint8", "int16", "int32", "int64", "float16", "float32", "float64")))
_MOST_SIDE, _MOST_PIXELS = 32766, 1 << 26
# `Engine.write` takes 128 steps, and one is the cast.
_MOST_PATCHES = 127
# Pillow's numbers for `transpose`, by whether rows and columns swap, and then left and right, and top and bottom.
_TRANSPOSES = {(0, 1, 0): 0, (0, 0, 1): 1, (1, 0, 1): 2, (0, 1, 1): 3, (1, 1, 0): 4, (1, 0, 0): 5, (1, 1, 1): 6}


class Table(NamedTuple):
    """What each byte of each channel becomes: 16 by 16 pixels of this type."""

    dtype: np.dtype[Any]
    pixels: bytes

    def array(self, channels: tuple[int, ...]) -> Array:
        return np.frombuffer(self.pixels, self.dtype).reshape(SIDE, SIDE, *channels).copy()


@functools.cache
def _identity(channels: int) -> Table:
    return Table(_BYTE, np.arange(256, dtype=np.uint8).repeat(channels).tobytes())


@functools.lru_cache(maxsize=32)
def _cast(table: Table, channels: int) -> Step:
    return Step("cast", table.dtype.name, table.array((channels,)).transpose(2, 0, 1).tobytes(), True)


@functools.lru_cache(maxsize=32)
def _tensor_table(table: Table, channels: int, is_planar: bool) -> LookupTable | None:
    with torch._C._InferenceMode(False):
        return LookupTable.of(_to_tensor(table.array((channels,)), is_planar), channels)


class RecordedArray:
    """It holds a `real` array, or a `recipe` of bytes. A `table` may turn those into another type, and `patches` then
    overwrite parts of that."""

    __slots__ = ("origin", "patches", "real", "recipe", "replay", "shape", "site", "table")
    shape: tuple[int, ...]
    real: Array | None
    recipe: Recipe | None
    replay: Replay
    origin: Origin
    # What its time is counted under.
    site: str
    table: Table | None
    patches: tuple[Step, ...]

    @staticmethod
    def of(array: Array, site: str = OPERATOR) -> "RecordedArray":
        """The array is copied when the first step is recorded on it, and must not change until then."""
        image = RecordedArray()
        image.shape, image.real, image.recipe, image.table, image.patches = array.shape, array, None, None, ()
        image.site = site
        return image

    @staticmethod
    def of_recipe(recipe: Recipe, replay: Replay, origin: Origin, *, is_flat: bool = False) -> "RecordedArray":
        """`replay` gives stock's array. One channel that `is_flat` has no axis of its own."""
        image, (width, height), channels = RecordedArray(), recipe.size, recipe.channels
        image.shape = (height, width) if is_flat and channels == 1 else (height, width, channels)
        image.real, image.recipe, image.replay, image.origin = None, recipe, replay, origin
        image.table, image.patches, image.site = None, (), origin.site.name
        return image

    @staticmethod
    def full(shape: tuple[int, ...], value: int, site: str = OPERATOR) -> "RecordedArray":
        """`np.full` of bytes."""
        replay, fetch = (None, np.full, (shape, value, np.uint8)), _recording(site)
        if fetch is not None and _fits(shape) and type(value) is int and 0 <= value < 256:
            pixel = Recipe(bytes([value] * (4 if shape[2:] == (3,) else 1)), (1, 1), (*shape, 1)[2])
            recipe = pixel.then("pad", (0, 0, shape[1] - 1, shape[0] - 1), "constant", (value,) * 3)
            if recipe is not None:
                origin = fetch.admit(0, None, site)
                origin.size = math.prod(shape)
                return RecordedArray.of_recipe(recipe, replay, origin, is_flat=len(shape) == 2)
        return RecordedArray.of(np.full(shape, value, np.uint8), site)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[2] if len(self.shape) > 2 else 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.real.dtype if self.real is not None else _BYTE if self.table is None else self.table.dtype

    def may_be_recorded(self) -> bool:
        """Whether it has a recipe, or is bytes in one or three channels."""
        array = self.real
        return self.recipe is not None or (type(array) is np.ndarray and array.dtype == _BYTE and _fits(array.shape))

    def is_recordable(self) -> bool:
        """Gives a real array its recipe, if it may have one."""
        array = self.real
        if self.recipe is None and array is not None and self.may_be_recorded():
            fetch = _recording(self.site)
            if fetch is not None:
                self.origin, start = fetch.admit(array.size, None, self.site), clock()
                recipe = Recipe.of_memory(array.ctypes.data, (*array.shape, 1)[:3], (*array.strides, 1)[:3])
                self.recipe, self.replay = recipe, (None, untimed, (_source_array, recipe, array.shape))
                self.origin.seconds += clock() - start
        return self.recipe is not None

    def array(self) -> Array:
        """Its values: the array that it was made of, a slice of that, or a new C-contiguous array."""
        if self.real is None:
            self.real = self._compute()
        return self.real

    def array_within(self, rows: slice, columns: slice) -> Array:
        """An array of its shape whose values may be arbitrary outside these rows and columns, for a stock call that
        reads only those."""
        part = self.crop(rows, columns) if self.real is None and not self.patches else self
        # The part is copied once more.
        if 5 * part.shape[0] * part.shape[1] > 4 * self.shape[0] * self.shape[1]:
            return self.array()
        array = np.empty(self.shape, self.dtype)
        array[rows, columns] = part.array()
        return array

    def _compute(self) -> Array:
        assert self.recipe is not None
        fetch, start, out = current.fetch, clock(), np.empty(self.shape, self.dtype)
        steps = (_cast(self.table or _identity(self.channels), self.channels), *self.patches)
        try:
            job = (self.recipe, steps, out.ctypes.data, out.nbytes)
            (cached,) = (fetch.engine() if fetch else engine()).write([job], bool(fetch and fetch.spare_time))
        except BaseException as error:
            contain(error)
            cached = None
        if cached is None:
            return np.ascontiguousarray(play(self.replay))
        self.origin.cached |= cached
        self.origin.seconds += clock() - start
        if fetch is not None:
            fetch.computed = True
        expected = correction(self.origin, self.replay, functools.partial(_are_same, out), "array")
        return out if expected is None else np.ascontiguousarray(expected)

    def tensor(self, *, is_planar: bool) -> torch.Tensor:
        """`torch.from_numpy` with the channels first, as a view of contiguous pixels or as contiguous planes. It is
        recorded if this is."""
        fetch = current.fetch
        # With a side of 1, torch is free to choose other strides than the table's.
        is_recorded = self.real is None and min(self.shape[:2]) > 1 and not modes_are_active()
        if is_recorded and fetch is not None and self.recipe is not None and why_tensors_are_plain(fetch) is None:
            table = _tensor_table(self.table or _identity(self.channels), self.channels, is_planar)
            if table is not None:
                replay, kind = (self.replay, _to_tensor, (is_planar,)), RecordedTensor._stoker_kind
                return LazyStorage(self.recipe, table, self.patches, replay, self.origin, fetch).tensor(kind)
        return _to_tensor(self.array(), is_planar)

    def then(
        self,
        operator: str,
        record: Record,
        stock: Callable[..., Array],
        *arguments: Any,
        others: "Sequence[RecordedArray]" = (),
        is_flat: bool | None = None,
    ) -> "RecordedArray":
        """One step on bytes, of the declared `operator`. It stands for `stock(array, *others, *arguments)`, which must
        change none of them, and nor may the caller change the arguments later. A result of one channel has no axis for
        it if `is_flat`, which by default is as for this."""
        fetch = current.fetch
        if fetch is not None and self.table is None and (variant := fetch.variant(operator)) and self.is_recordable():
            if not others:
                recipe = record(variant, self.recipe)
                replay: Replay = (self.replay, stock, arguments)
            elif all(other.table is None and other.is_recordable() for other in others):
                recipe = record(variant, self.recipe, *[other.recipe for other in others])
                replay = ([self.replay, *[other.replay for other in others]], stock, arguments)
                for origin in {other.origin for other in others} - {self.origin}:
                    self.origin.steps |= origin.steps
                    self.origin.seconds, origin.seconds = self.origin.seconds + origin.seconds, 0
            else:
                recipe = None
            if recipe is not None:
                self.origin.steps.add(operator)
                is_flat = len(self.shape) == 2 if is_flat is None else is_flat
                return RecordedArray.of_recipe(recipe, replay, self.origin, is_flat=is_flat)
        return RecordedArray.of(stock(self.array(), *[other.array() for other in others], *arguments), self.site)

    def by_stock(self, stock: Callable[..., Array], *arguments: Any) -> "RecordedArray":
        """A step that is never recorded."""
        return RecordedArray.of(stock(self.array(), *arguments), self.site)

    def _with(
        self, recipe: Recipe, table: Table | None, patches: tuple[Step, ...], stock: Any, *arguments: Any
    ) -> "RecordedArray":
        self.origin.steps.add(OPERATOR)
        image = RecordedArray.of_recipe(recipe, (self.replay, stock, arguments), self.origin, is_flat=self.ndim == 2)
        image.table, image.patches = table, patches
        return image

    def _moved(self, step: tuple[Any, ...], stock: Callable[..., Array], *arguments: Any) -> "RecordedArray":
        """Moving pixels commutes with the table."""
        if not self.patches and self.is_recordable() and self.recipe and (recipe := self.recipe.then(*step)):
            return self._with(recipe, self.table, (), stock, *arguments)
        return self.by_stock(stock, *arguments)

    def crop(self, rows: slice, columns: slice) -> "RecordedArray":
        """`array[rows, columns]`. Of a real array it is a view, so that no more is ever copied."""
        if self.real is None:
            (top, bottom, down), (left, right, across) = rows.indices(self.shape[0]), columns.indices(self.shape[1])
            if down == across == 1 and top < bottom and left < right:
                return self._moved(("crop", (left, top, right, bottom)), np.ndarray.__getitem__, (rows, columns))
        return RecordedArray.of(self.array()[rows, columns], self.site)

    def turn(self, *, swaps: bool = False, mirrors: bool = False, flips: bool = False) -> "RecordedArray":
        """Swaps rows with columns, then left with right, and then top with bottom."""
        method = _TRANSPOSES.get((swaps, mirrors, flips))
        return self if method is None else self._moved(("transpose", method), _turn, swaps, mirrors, flips)

    def contiguous(self) -> "RecordedArray":
        """`np.ascontiguousarray`."""
        if self.real is None or self.real.flags.c_contiguous:
            return self
        if self.is_recordable() and self.recipe is not None:
            return self._with(self.recipe, None, (), np.ascontiguousarray)
        return self.by_stock(np.ascontiguousarray)

    def with_channel_axis(self, has_axis: bool = True) -> "RecordedArray":
        """`array[..., None]` of two axes, or else `array[..., 0]` of one channel. Any other stays as it is."""
        if self.channels != 1 or self.ndim != (2 if has_axis else 3):
            return self
        index = (..., None if has_axis else 0)
        if self.real is not None or self.recipe is None:
            return RecordedArray.of(self.array()[index], self.site)
        image = self._with(self.recipe, self.table, self.patches, np.ndarray.__getitem__, index)
        image.shape = (*self.shape, 1) if has_axis else self.shape[:2]
        return image

    def pick_channels(self, order: Sequence[int]) -> "RecordedArray":
        """`array[..., order]`."""
        order = list(order)
        is_known = self.ndim == 3 and len(order) in (1, 3)
        return self.then(OPERATOR, lambda _, it: it.then("permute", order) if is_known else None, np.take, order, -1)

    def paste(self, other: "RecordedArray", left: int, top: int) -> "RecordedArray":
        """A copy in which `other` replaces the rectangle at this corner, which must hold it."""
        box = (left, top, left + other.shape[1], top + other.shape[0])
        fits = other.shape[2:] == self.shape[2:] and min(box) >= 0 and box[2] <= self.shape[1]
        if fits and box[3] <= self.shape[0] and 0 in other.shape:
            return self

        def record(_: str, recipe: Recipe, pasted: Recipe) -> Recipe | None:
            return recipe.then("paste", pasted, box) if fits and box[3] <= self.shape[0] else None

        return self.then(OPERATOR, record, _assigned, box, others=(other,))

    def fill(self, boxes: Sequence[Sequence[int]], value: Array) -> "RecordedArray":
        """A copy with `array[top:bottom, left:right] = value` for each left, top, right and bottom. The value has this
        type, and is a number or one for each channel."""
        is_known = value.dtype == self.dtype and value.shape in ((), self.shape[2:])
        if is_known and len(self.patches) + len(boxes) <= _MOST_PATCHES and self.is_recordable() and self.recipe:
            pixel = value.tobytes() * (self.channels // value.size)
            recipe: Recipe | None = self.recipe
            patches = list(self.patches)
            for left, top, right, bottom in boxes:
                left, right, _ = slice(left, right).indices(self.shape[1])
                top, bottom, _ = slice(top, bottom).indices(self.shape[0])
                if left < right and top < bottom and self.table is not None:
                    patches.append(Step("erase", (left, top, right - left, bottom - top), pixel))
                elif left < right and top < bottom and recipe is not None:
                    recipe = recipe.then("paste", (*pixel, 0, 0)[:3], (left, top, right, bottom))
            if recipe is not None:
                return self._with(recipe, self.table, tuple(patches), _filled, boxes, value)
        return self.by_stock(_filled, boxes, value)

    def pad(self, left: int, top: int, right: int, bottom: int, value: Array) -> "RecordedArray":
        """`np.pad` with a constant, which is a number of this type."""
        widths = ((top, bottom), (left, right), (0, 0))[: self.ndim]
        padded = self._moved(("pad", (left, top, right, bottom), "constant", (0, 0, 0)), np.pad, widths)
        height, width = padded.shape[:2]
        sides = [(0, 0, left, height), (width - right, 0, width, height)]
        return padded.fill([*sides, (0, 0, width, top), (0, height - bottom, width, height)], value)

    def pointwise(self, function: Callable[[Array], Array]) -> "RecordedArray":
        """`function` maps each value of each channel alone, such as `cv2.LUT` or exactly rounded arithmetic, to any
        type. It is run on an image of all 256 values."""
        if self.patches or not self.is_recordable():
            return self.by_stock(function)
        return self.look_up(function(self.values()), function)

    def values(self) -> Array:
        """What `look_up` takes a function of: 16 by 16 pixels, with every value that this can hold."""
        return (self.table or _identity(self.channels)).array(self.shape[2:])

    def look_up(self, values: Array, function: Callable[[Array], Array]) -> "RecordedArray":
        """Like `pointwise`, for a caller that has `function(self.values())` already."""
        is_table = type(values) is np.ndarray and values.shape == (SIDE, SIDE, *self.shape[2:])
        if is_table and values.dtype in _TABLE_TYPES and not self.patches and self.is_recordable() and self.recipe:
            if values.dtype != _BYTE:
                return self._with(self.recipe, Table(values.dtype, values.tobytes()), (), function)
            if recipe := self.recipe.then("table", values.reshape(256, -1).T.tobytes()):
                return self._with(recipe, None, (), function)
        return self.by_stock(function)


def _recording(site: str) -> Fetch | None:
    fetch = current.fetch
    return fetch if fetch is not None and fetch.timing[site].is_ours and fetch.variant(OPERATOR) else None


def _fits(shape: tuple[int, ...]) -> bool:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        return False
    return 0 < shape[0] <= _MOST_SIDE and 0 < shape[1] <= _MOST_SIDE and shape[0] * shape[1] <= _MOST_PIXELS


def _are_same(ours: Array, stock: Array) -> bool:
    return (ours.dtype, ours.shape) == (stock.dtype, stock.shape) and ours.tobytes() == stock.tobytes()


def _source_array(recipe: Recipe, shape: tuple[int, ...]) -> Array:
    out, channels = np.empty(shape, np.uint8), recipe.channels
    Engine(None, None).write([(recipe, (_cast(_identity(channels), channels),), out.ctypes.data, out.nbytes)], False)
    return out


def _to_tensor(array: Array, is_planar: bool) -> torch.Tensor:
    if is_planar:
        return torch.from_numpy(np.ascontiguousarray(np.atleast_3d(array).transpose(2, 0, 1)))
    array = np.ascontiguousarray(array)
    return torch.from_numpy((np.expand_dims(array, 2) if array.ndim == 2 else array).transpose(2, 0, 1))


def _turn(array: Array, swaps: bool, mirrors: bool, flips: bool) -> Array:
    return untimed((array.swapaxes(0, 1) if swaps else array)[:: -1 if flips else 1, :: -1 if mirrors else 1].copy)


def _assigned(array: Array, values: Array, box: Sequence[int]) -> Array:
    return _filled(array, [box], values)


def _filled(array: Array, boxes: Sequence[Sequence[int]], values: Array) -> Array:
    array = untimed(array.copy)
    for left, top, right, bottom in boxes:
        array[top:bottom, left:right] = values
    return array
