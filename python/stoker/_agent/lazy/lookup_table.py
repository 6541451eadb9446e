"""Finds what tensor operations do, by running them on a miniature that holds all 256 values.

The user's own torch does the arithmetic of pointwise operations, so the table that results is exact. For any
operation, the dtype, class and strides are whatever stock would give.
"""

import functools
import math
import sys
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

from ..._common.interruptions import let_interruptions_through
from ..._native import Step
from .fetch import within
from .layout import SIDE, Sizes, formula, laid_out, miniature

__all__ = ["SIDE", "Ending", "Function", "Holds", "LookupTable", "Outcome", "bytes_of", "constant", "ramp"]

T = TypeVar("T")

# A script that draws a new constant for every sample must not grow the memo for ever.
_MOST_REMEMBERED = 128
# The native name of each dtype.
_ELEMENTS = {
    **{getattr(torch, name): name for name in ("uint8", "int16", "int32", "int64")},
    **{getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")},
    torch.bool: "uint8",
}
_FLOATS = {float}
# Of `Image.Transpose`.
_TRANSPOSE = 5

Function = Callable[[Any], Any]
# What a recipe makes after a step: what it made before; the tensor's own bytes; or its own floats, which are finite,
# and with "positive floats" have no sign bit.
Holds = Literal["the same", "bytes", "floats", "positive floats"]


def bytes_of(tensor: Tensor) -> bytes:
    return tensor.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()


def ramp(leading: Sizes) -> Tensor:
    """All 256 bytes in each plane."""
    return torch.arange(SIDE * SIDE, dtype=torch.uint8, device="cpu").view(SIDE, SIDE).repeat(*leading, 1, 1)


class Outcome(NamedTuple):
    """What a function made of a table."""

    table: "LookupTable"
    kind: type
    # Whether it returned its argument, and whether at least its argument's memory.
    same_object: bool
    same_memory: bool


class Ending(NamedTuple):
    """The steps that turn a frame's recipe into a tensor's memory."""

    planar: tuple[Step, ...]
    # For the table's own strides, before and after any erasing; or None if no steps give those.
    own: tuple[Step, ...] | None
    last: tuple[Step, ...]


_tables: "weakref.WeakValueDictionary[Hashable, LookupTable]" = weakref.WeakValueDictionary()


class LookupTable:
    """What each byte of each plane has become, held as the 16 by 16 tensor that the operations gave, and its strides.

    A step that mixes floats leaves more than 256 values. The recipe then makes the floats itself, `is_lookup` is
    false, and the values here have only their sign.

    Equal tables are one object, so that what is remembered of one serves every order of steps that leads to it.
    """

    def __init__(self, tensor: Tensor, values: bytes, strides: Sizes, is_view: bool, is_lookup: bool) -> None:
        self.tensor, self.values, self.is_view, self.is_lookup = tensor, values, is_view, is_lookup
        self.dtype, self.leading = tensor.dtype, tuple(tensor.shape[:-2])
        self.channels, self.planes = self.leading[-1] if self.leading else 1, math.prod(self.leading)
        self.is_identity = self.dtype == torch.uint8 and values == bytes(range(256)) * self.planes
        self.is_row_major = strides[-1] < strides[-2]
        self._strides, self._formula = strides, formula(tuple(tensor.shape), strides)
        self._memo: dict[Hashable, Any] = {}
        self._endings: dict[int, Ending | None] = {}

    @staticmethod
    def holding(values: Tensor, strides: Sizes, *, is_view: bool = False, is_lookup: bool = True) -> "LookupTable":
        """`strides` are a miniature's."""
        data = bytes_of(values)
        key = (values.dtype, values.shape, data, strides, is_view, is_lookup)
        table = _tables.get(key)
        if table is None:
            table = _tables[key] = LookupTable(values, data, strides, is_view, is_lookup)
        return table

    @staticmethod
    def of(result: Any, channels: int) -> "LookupTable | None":
        """The table of one image, from what a function made of a `ramp`."""
        table = _table_like(result) if isinstance(result, Tensor) and result.shape == (channels, SIDE, SIDE) else None
        return table if table is not None and table.can_be_written(channels) else None

    def strides(self, width: int, height: int) -> Sizes:
        """Of a tensor with memory of its own."""
        assert self._formula is not None
        sides = (1, width, height, width * height)
        return tuple([number * sides[which] for number, which in self._formula])

    def sample(self, kind: type) -> Tensor:
        copy = laid_out(self.tensor, self._strides)
        return copy if kind is Tensor else copy.as_subclass(kind)

    def repeats_every(self, planes: int) -> bool:
        return self.values == self.values[: len(self.values) // self.planes * planes] * (self.planes // planes)

    @functools.cached_property
    def is_finite(self) -> bool:
        return bool(self.tensor.isfinite().all())

    @functools.cached_property
    def is_positive(self) -> bool:
        """Whether no value has a sign bit."""
        return not self.tensor.signbit().any()

    @functools.cached_property
    def survives_float32(self) -> bool:
        """Whether its values would come back from the cast that torchvision makes for some of torch's kernels."""
        return self.dtype != torch.float64 and bytes_of(self.tensor.float().to(self.dtype)) == self.values

    def ending(self, channels: int) -> Ending | None:
        """For frames with these `channels`; or None if they would need different steps."""
        if channels not in self._endings:
            fits = channels in (1, self.channels) and self.repeats_every(channels)
            self._endings[channels] = self._ending(channels) if fits else None
        return self._endings[channels]

    def can_be_written(self, channels: int) -> bool:
        """Whether frames with these `channels` can be computed with its strides."""
        ending = self.ending(channels)
        return ending is not None and ending.own is not None

    def _ending(self, channels: int) -> Ending:
        def cast(interleaves: bool) -> tuple[Step, ...]:
            if not self.is_lookup:
                return (Step("float_interleave"),) if interleaves else ()
            values = self.values[: len(self.values) // self.planes * channels]
            return (Step("cast", _ELEMENTS[self.dtype], values, interleaves),)

        interleaves = channels > 1 and self._strides[-3] == 1
        outer = self.leading[:-1] if interleaves else self.leading
        in_order = all(
            length == 1 or self._strides[axis] == math.prod(self.tensor.shape[axis + 1 :])
            for axis, length in enumerate(outer)
        )
        planar = cast(False)
        own = None if self._formula is None or not in_order else cast(True) if interleaves else planar
        return Ending(planar, own, () if self.is_row_major else (Step("transpose", _TRANSPOSE),))

    def remembered(self, key: Hashable, kind: type, function: Callable[[Any], T]) -> T | None:
        """What `function` makes of a sample, or None if it fails. `key` stands for it, with its arguments."""
        key = (
            key,
            kind,
            torch.get_default_dtype(),
            torch.is_inference_mode_enabled(),
            kind is Tensor or _keeps_class(),
        )
        try:
            return self._memo[key]  # type: ignore[no-any-return]
        except KeyError:
            pass
        try:
            result = within(None, function, self.sample(kind))
        except Exception as error:
            let_interruptions_through(error)
            return None
        if len(self._memo) >= _MOST_REMEMBERED:
            self._memo.clear()
        self._memo[key] = result
        return result

    def after(self, key: Hashable, kind: type, function: Function, holds: Holds | None = None) -> Outcome | None:
        """What `function` leaves, or None if it fails.

        Without `holds` it is pointwise, and gives the values too. With it, it may give any height and width.
        """
        if holds is None and not self.is_lookup:
            return None
        return self.remembered((key, holds), kind, functools.partial(self._outcome, function, holds))

    def _outcome(self, function: Function, holds: Holds | None, argument: Tensor) -> Outcome | None:
        result = function(argument)
        if not isinstance(result, Tensor) or (holds is None and result.shape != argument.shape):
            return None
        leading = tuple(result.shape[:-2])
        if holds is None:
            table = _table_like(result)
        elif holds == "the same":
            table = _table_like(result, self._repeated(leading), is_lookup=self.is_lookup)
        else:
            table = _table_like(result, _own_values(leading, holds), is_lookup=holds == "bytes")
        if table is None:
            return None
        return Outcome(table, type(result), result is argument, result.data_ptr() == argument.data_ptr())

    def _repeated(self, leading: Sizes) -> Tensor:
        planes = self.tensor.reshape(-1, SIDE, SIDE)
        return planes[[index % self.planes for index in range(math.prod(leading))]].view(*leading, SIDE, SIDE)

    def viewed(self, shape: Sizes, strides: Sizes) -> "LookupTable | None":
        """The table of a view."""
        small, leading = miniature(shape, strides), shape[:-2]
        return small and self.remembered(  # type: ignore[return-value]
            (leading, small),
            Tensor,
            lambda _: LookupTable.holding(self._repeated(leading), small, is_view=True, is_lookup=self.is_lookup),
        )

    def applied(self, *, keeps_sign: bool) -> "LookupTable | None":
        """The table that is left once a recipe has this one's planar ending, if steps can follow that."""

        def table(_: Tensor) -> LookupTable | None:
            if self.dtype == torch.uint8:
                return LookupTable.holding(ramp(self.leading), self._strides)
            if self.dtype != torch.float32 or not self.is_finite:
                return None
            values = _own_values(self.leading, "positive floats" if keeps_sign and self.is_positive else "floats")
            return LookupTable.holding(values, self._strides, is_lookup=False)

        return self.remembered(("applied", keeps_sign), Tensor, table)


def _own_values(leading: Sizes, holds: Holds) -> Tensor:
    if holds == "bytes":
        return ramp(leading)
    return torch.full((*leading, SIDE, SIDE), -1.0 if holds == "floats" else 1.0, dtype=torch.float32, device="cpu")


def _table_like(result: Tensor, values: Tensor | None = None, *, is_lookup: bool = True) -> LookupTable | None:
    """With the strides of `result`, and by default its values."""
    if result.dtype not in _ELEMENTS or not result.is_cpu or result.requires_grad:
        return None
    values = result.as_subclass(Tensor) if values is None else values
    strides = miniature(tuple(result.shape), result.stride())
    if strides is None or values.dtype != result.dtype:
        return None
    return LookupTable.holding(values, strides, is_view=result._is_view(), is_lookup=is_lookup)


def _keeps_class() -> bool:
    """What `tv_tensors.set_return_type` has chosen."""
    return sys.modules["torchvision.tv_tensors._torch_function_helpers"]._must_return_subclass()  # type: ignore[no-any-return]


def constant(value: Any) -> Any:
    """A key that is equal only for arguments with the same effect. Raises TypeError unless `value` is one constant,
    or one for each channel."""
    kind = type(value)
    if kind is float:
        return value or value.hex()  # Tells -0.0 from 0.0.
    if kind is int or kind is bool or kind is torch.dtype:
        return kind, value
    if (kind is list or kind is tuple) and len(value) <= 3:
        # Floats other than zero are their own keys, and most samples bring two lists of them.
        return (kind, *value) if _FLOATS.issuperset(map(type, value)) and all(value) else (kind, *map(constant, value))
    if kind is torch.Tensor and value.numel() <= 3 and value.is_cpu and not value.requires_grad:
        return value.dtype, value.shape, constant(value.tolist())
    if kind.__module__ == "numpy" and value.size <= 3:
        return kind, value.dtype, value.shape, constant(value.tolist())
    raise TypeError
