"""Lets a library's own NumPy code run over a recorded array.

A proxy answers slices, transposes, flips and assignments by recording them. For anything else it computes its memory
and stands for that real array from then on, so views and changes in place behave as in stock. Code in C that insists on
an `ndarray` would refuse it. It is therefore given only to code that `verify.reachable_code` has searched, and is
replaced with its array before any other code can see it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import Array, RecordedArray

# The name under which the sum of two weighted images is declared.
WEIGHTED_SUM = "weighted sum"
# Code that names one of these may hand an array to C code that takes no proxy.
NEED_ARRAYS = ("fromarray", "frombuffer", "memoryview")
_TO_PLANES, _TO_PIXELS = (2, 0, 1), (1, 2, 0)


class ArrayProxy:
    """Memory of its own, or a view of a `parent`. Its axes are rows, columns and perhaps channels; or three channels,
    rows and columns."""

    __slots__ = (
        "_array",
        "_image",
        "_is_planar",
        "_parent",
        "_reversed",
        "_select",
        "_view",
        "channels_first",
        "shape",
        "site",
    )
    shape: tuple[int, ...]
    channels_first: bool
    # What its time counts for.
    site: str
    _array: Array | None
    _parent: "ArrayProxy | None"
    # Of memory that is not real yet: its values, and whether they would lie in planes.
    _image: RecordedArray
    _is_planar: bool
    # Of a view: how it is taken from its parent, recorded and real.
    _select: Callable[[RecordedArray], RecordedArray]
    _view: Callable[[Array], Array]
    # Of a view: a bit for each of the rows, the columns and the channels that runs backwards through memory.
    _reversed: int

    @staticmethod
    def over(array: Array, site: str, *, channels_first: bool = False) -> "ArrayProxy":
        """Stands for this very array, so a change to either is a change to both."""
        proxy = ArrayProxy()
        proxy.shape, proxy.channels_first, proxy._array, proxy._parent = array.shape, channels_first, array, None
        proxy.site = site
        return proxy

    @staticmethod
    def of(image: RecordedArray, *, is_planar: bool = False, is_private: bool = False) -> "ArrayProxy":
        """New, contiguous memory with these values. If it `is_planar`, the channels come first. A real array is copied
        at once, unless it `is_private`, so that nothing else can change it."""
        proxy = ArrayProxy()
        proxy.shape = (image.shape[2], *image.shape[:2]) if is_planar else image.shape
        proxy.channels_first = proxy._is_planar = is_planar
        proxy._image, proxy._array, proxy._parent, proxy.site = image, None, None, image.site
        if image.real is not None and not is_private:
            proxy.array()
        return proxy

    def _viewed(
        self, shape: tuple[int, ...], channels_first: bool, select: Any, view: Any, turns: int = 0
    ) -> "ArrayProxy":
        proxy = ArrayProxy()
        proxy.shape, proxy.channels_first, proxy._array, proxy._parent = shape, channels_first, None, self
        proxy._select, proxy._view, proxy.site = select, view, self.site
        proxy._reversed = turns if self._parent is None else turns ^ self._reversed
        return proxy

    def _root(self) -> "ArrayProxy":
        return self if self._parent is None else self._parent._root()

    def is_real(self) -> bool:
        return self._root()._array is not None

    def is_planar(self) -> bool | None:
        """Whether its channels lie apart in memory, or side by side. None if it is neither."""
        root = self._root()
        if root._array is None:
            return root._is_planar
        pixels = root._array.transpose(_TO_PIXELS) if root.channels_first else root._array
        if pixels.flags.c_contiguous:
            return False
        return True if root.channels_first and root._array.flags.c_contiguous else None

    def recorded(self) -> RecordedArray:
        """Its present values, with the channels last. A step must be taken on them before this is changed."""
        if self.is_real():
            array = self.array()
            return RecordedArray.of(array.transpose(_TO_PIXELS) if self.channels_first else array, self.site)
        return self._image if self._parent is None else self._select(self._parent.recorded())

    def array(self) -> Array:
        """The array that stock would have, with its strides."""
        if self._array is None:
            self._array = self._compute() if self._parent is None else self._view(self._parent.array())
        return self._array

    def _compute(self) -> Array:
        image = self._image
        was_real, pixels = image.real is not None, image.array()
        if not was_real:
            # Other proxies may hold the same values, and must not see this one's changes.
            image.real = None
        return pixels.transpose(_TO_PLANES).copy() if self._is_planar else pixels.copy() if was_real else pixels

    def can_be_overwritten(self) -> bool:
        """Whether it is all of some memory that holds contiguous pixels of bytes."""
        is_whole = self._parent is None and not self.channels_first and self.dtype == np.uint8
        return is_whole and (self._array is None or (self._array.flags.c_contiguous and self._array.flags.writeable))

    def overwrite(self, image: RecordedArray) -> None:
        """`self[...] = image`, of the same shape."""
        if self._array is None:
            self._image = image
        else:
            self._array[...] = image.array()

    def planes(self) -> RecordedArray | None:
        """Its values, if it is all of some contiguous planes that have not been computed."""
        return self._image if self._parent is None and self._array is None and self._is_planar else None

    # The rest is what an `ndarray` has.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        root = self._root()
        return root._image.dtype if root._array is None else root._array.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def _ranges(self, index: Any) -> list[range] | None:
        """Of the rows, the columns and any channels, if `index` is made of slices."""
        parts = index if type(index) is tuple else (index,)
        missing = len(self.shape) - len(parts)
        if parts and parts[0] is ...:
            parts, missing = (*[slice(None)] * (missing + 1), *parts[1:]), min(missing + 1, 0)
        if missing < 0 or any(type(part) is not slice for part in parts):
            return None
        ranges = [range(length)[part] for length, part in zip(self.shape, (*parts, *[slice(None)] * missing))]  # noqa: B905
        return [*ranges[1:], ranges[0]] if self.channels_first else ranges

    def __getitem__(self, index: Any) -> Any:
        view = operator.itemgetter(index)
        if type(index) is tuple and len(index) == 2 == len(self.shape) and index[0] is ... and index[1] is None:
            return self._viewed((*self.shape, 1), False, RecordedArray.with_channel_axis, view)
        ranges, channels = self._ranges(index), self.shape[:1] if self.channels_first else self.shape[2:]
        if ranges is None or not all(it and abs(it.step) == 1 for it in ranges):
            return self.array()[real(index)]
        rows, columns, *order = ranges
        if tuple(map(len, order)) != channels:
            return self.array()[index]

        def select(image: RecordedArray) -> RecordedArray:
            if (len(rows), len(columns)) != image.shape[:2]:
                image = image.crop(_span(rows), _span(columns))
            image = image.turn(mirrors=columns.step < 0, flips=rows.step < 0)
            return image.pick_channels(order[0]) if order and order[0].step < 0 else image

        size = (len(rows), len(columns))
        shape = channels + size if self.channels_first else size + channels
        turns = sum((it.step < 0) << axis for axis, it in enumerate(ranges))
        return self._viewed(shape, self.channels_first, select, view, turns)

    def __setitem__(self, index: Any, value: Any) -> None:
        ranges = self._ranges(index) if self._array is None and self.can_be_overwritten() else None
        if type(value) is np.ndarray and value.ndim == len(self.shape):
            value = ArrayProxy.over(value, self.site)
        if ranges and type(value) is ArrayProxy and not value.channels_first and value.dtype == np.uint8:
            fits = tuple(map(len, ranges)) == value.shape and value.shape[2:] == self.shape[2:]
            if fits and all(it.step == 1 for it in ranges):
                if 0 not in value.shape:
                    self._image = self._image.paste(value.recorded(), ranges[1].start, ranges[0].start)
                return
        self.array()[real(index)] = real(value)

    def transpose(self, *axes: Any) -> Any:
        order = tuple(axes[0]) if len(axes) == 1 and type(axes[0]) in (tuple, list) else axes
        is_known = all(type(axis) is int for axis in order) and len(self.shape) == 3
        wanted, channels = (_TO_PIXELS, self.shape[0]) if self.channels_first else (_TO_PLANES, self.shape[-1])
        # With one channel, what is contiguous is a matter of NumPy's own rules.
        if not is_known or order != wanted or channels != 3:
            return self.array().transpose(*axes)
        shape = tuple(self.shape[axis] for axis in order)
        view = operator.methodcaller("transpose", order)
        return self._viewed(shape, not self.channels_first, _itself, view)

    def copy(self, *arguments: Any, **keywords: Any) -> Any:
        image = None if arguments or keywords else self.snapshot()
        if image is None:
            return self.array().copy(*arguments, **keywords)
        return ArrayProxy.of(image, is_planar=self.channels_first)

    def snapshot(self) -> RecordedArray | None:
        """Its present values as a recipe, which no later change affects."""
        image = self.recorded()
        if image.real is None:
            return image
        if image.table is None and image.is_recordable() and image.recipe is not None:
            return RecordedArray.of_recipe(image.recipe, image.replay, image.origin, is_flat=image.ndim == 2)
        return None

    def contiguous(self) -> Any:
        """`np.ascontiguousarray`."""
        if self._parent is None and self._array is None:
            return self
        if self.is_real():
            is_strided = not self.array().flags.c_contiguous
        else:
            is_strided = min(self.shape) > 1 and (self._reversed > 0 or self.channels_first != self.is_planar())
        return self.copy() if is_strided else np.ascontiguousarray(self.array())

    def __mul__(self, other: Any) -> Any:
        is_weight = type(other) in (float, np.float64) and 0 <= other <= 1 and not self.channels_first
        if is_weight and self.dtype == np.uint8 and self.is_planar() is False and (image := self.snapshot()):
            return _WeightedSum([(image, other)])
        return self.array() * real(other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array(), dtype) if copy else np.asarray(self.array(), dtype)

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return call_on_arrays(getattr(function, method), arguments, keywords)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any) -> Any:
        record = _FUNCTIONS.get(function)
        if record is not None and arguments and type(arguments[0]) is ArrayProxy:
            try:
                result = record(*arguments, **keywords)
            except TypeError:
                result = None
            if result is not None:
                return result
        return call_on_arrays(function, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        # NumPy would prefer the last two to `__array__`, and make a second array over the same memory.
        if name in (*ArrayProxy.__slots__, "__array_interface__", "__array_struct__"):
            raise AttributeError(name)
        return getattr(self.array(), name)


class _WeightedSum(ArrayProxy):
    """Images of bytes, each times a float. Truncating the sum of two to bytes is one recorded step."""

    __slots__ = ("_terms",)

    def __init__(self, terms: list[tuple[RecordedArray, float]]) -> None:
        self.shape, self.channels_first, self._array, self._parent = terms[0][0].shape, False, None, None
        self._terms, self.site = terms, terms[0][0].site

    def _root(self) -> ArrayProxy:
        self.array()
        return self

    def _compute(self) -> Array:
        first, *others = (image.array() * weight for image, weight in self._terms)
        return sum(others, first)

    def __add__(self, other: Any) -> Any:
        is_pending = type(other) is _WeightedSum and self._array is None and other._array is None
        if is_pending and other.shape == self.shape and len(other._terms) == 1:
            return _WeightedSum(self._terms + other._terms)
        return self.array() + real(other)

    def astype(self, *arguments: Any, **keywords: Any) -> Any:
        if self._array is None and len(self._terms) == 2 and len(arguments) == 1 and arguments[0] is np.uint8:
            (first, weight), (second, other_weight) = self._terms
            if not keywords:
                return ArrayProxy.of(weighted_sum(first, second, weight, other_weight))
        return self.array().astype(*arguments, **keywords)


def weighted_sum(first: RecordedArray, second: RecordedArray, *weights: float) -> RecordedArray:
    def record(_: str, recipe: Any, other: Any) -> Any:
        return recipe.then("weighted_sum", other, *weights)

    return first.then(WEIGHTED_SUM, record, _weighted_sum, *weights, others=(second,))


def _weighted_sum(first: Array, second: Array, weight: float, other_weight: float) -> Array:
    return (first * weight + second * other_weight).astype(np.uint8)


def _span(indices: range) -> slice:
    first, last = sorted((indices[0], indices[-1]))
    return slice(first, last + 1)


def _itself(image: RecordedArray) -> RecordedArray:
    return image


def _pad(proxy: ArrayProxy, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> ArrayProxy | None:
    if mode != "constant" or not proxy.channels_first or proxy.is_planar() is None or min(proxy.shape) < 2:
        return None
    widths, values = np.asarray(pad_width), np.asarray(constant_values)
    if widths.shape != (3, 2) or widths.dtype.kind != "i" or widths[0].any() or widths.min() < 0:
        return None
    values = values[1:] if values.shape == (3, 2) else values
    if (
        values.shape not in ((), (2, 2))
        or values.dtype.kind not in "if"
        or len({it.tobytes() for it in values.flat}) > 1
    ):
        return None
    if not 0 <= (value := values.flat[0]) <= 255:
        return None
    _, (top, bottom), (left, right) = widths.tolist()
    return ArrayProxy.of(proxy.recorded().pad(left, top, right, bottom, np.array(value, proxy.dtype)), is_planar=True)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.flipud: lambda proxy: proxy[::-1],
    np.fliplr: lambda proxy: proxy[:, ::-1],
    np.transpose: lambda proxy, axes: proxy.transpose(axes),
    np.pad: _pad,
}


def _forward(name: str) -> Callable[..., Any]:
    return lambda proxy, *arguments: getattr(proxy.array(), name)(*real(arguments))


_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
for _name in (
    *(f"{side}{name}" for name in _BINARY for side in ("", "r", "i") if side + name != "mul"),
    *("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert", "bool", "int", "float", "iter", "contains"),
    *("repr", "str", "format", "copy", "deepcopy", "reduce_ex"),
):
    setattr(ArrayProxy, f"__{_name}__", _forward(f"__{_name}__"))


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), ArrayProxy)


def real(value: Any) -> Any:
    """`value` with an array in place of each proxy, also within lists and tuples."""
    kind = type(value)
    if kind is list or kind is tuple:
        items = list(map(real, value))
        return value if all(map(operator.is_, items, value)) else kind(items)
    return value.array() if issubclass(kind, ArrayProxy) else value


def call_on_arrays(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*real(arguments), **{name: real(value) for name, value in keywords.items()})
