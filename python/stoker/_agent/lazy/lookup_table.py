"""Finds what a chain of pointwise tensor operations does, by running it on an image of all 256 values.

The user's own torch does the arithmetic, so the table that results is exact, and the dtype, class and strides are
whatever stock would give.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from ..._common.interruptions import let_interruptions_through
from ..._native import Step

SIDE = 16
# A script that draws a new constant for every sample must not grow the memo for ever.
_MOST_REMEMBERED = 32
_DTYPES = (
    torch.uint8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.double,
)
_FLOATS = {float}

Function = Callable[[Any], Any]


def bytes_of(tensor: torch.Tensor) -> bytes:
    return tensor.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()


class Outcome(NamedTuple):
    """What a function made of a table."""

    table: "LookupTable"
    kind: type
    # Whether it returned its argument, and whether at least its argument's memory.
    same_object: bool
    same_memory: bool


class LookupTable:
    """What each byte of each channel has become, held as the 16 by 16 tensor that the operations gave."""

    def __init__(self, result: torch.Tensor) -> None:
        tensor = self.tensor = result.as_subclass(torch.Tensor)
        self.is_view = result._is_view()
        self.dtype = tensor.dtype
        self.channels = tensor.shape[0]
        self.interleaved = tensor.stride(2) > 1
        values = bytes_of(tensor)
        # The last step of a recipe, for planar memory and for this tensor's own layout.
        name = str(self.dtype).removeprefix("torch.")
        self.planar_cast, self.cast = (Step("cast", name, values, it) for it in (False, self.interleaved))
        self.is_identity = self.dtype == torch.uint8 and values == bytes(range(256)) * self.channels
        self._spaced = tensor.stride(0) != 1
        self._outcomes: dict[Hashable, Outcome | None] = {}
        self._slices: dict[tuple[bool, bool], LookupTable] = {}

    @staticmethod
    def of(result: Any, channels: int) -> "LookupTable | None":
        if not isinstance(result, torch.Tensor) or result.shape != (channels, SIDE, SIDE):
            return None
        dense = result.stride() in ((SIDE * SIDE, SIDE, 1), (1, SIDE * channels, channels))
        plain = result.dtype in _DTYPES and result.is_cpu and not result.requires_grad
        return LookupTable(result) if dense and plain else None

    def strides(self, width: int, height: int) -> tuple[int, int, int]:
        return (width * height, width, 1) if self._spaced else (1, width * self.channels, self.channels)

    def sample(self, kind: type) -> torch.Tensor:
        copy = torch.empty_strided(self.tensor.shape, self.tensor.stride(), dtype=self.dtype).copy_(self.tensor)
        return copy if kind is torch.Tensor else copy.as_subclass(kind)

    def sliced(self, *, fewer_rows: bool, fewer_columns: bool) -> "LookupTable":
        """The same values as a slice of a larger tensor, since the gaps change what torch does with it."""
        key = (fewer_rows, fewer_columns)
        if key not in self._slices:
            height, width = SIDE + fewer_rows, SIDE + fewer_columns
            with torch._C._InferenceMode(False):
                whole = torch.empty_strided(
                    (self.channels, height, width), self.strides(width, height), dtype=self.dtype
                )
                self._slices[key] = LookupTable(whole[:, :SIDE, :SIDE].copy_(self.tensor))
        return self._slices[key]

    def after(self, key: Hashable, kind: type, function: Function) -> Outcome | None:
        """None if `function` fails or is not pointwise in shape. `key` stands for it, with its arguments."""
        key = (key, kind, torch.get_default_dtype())
        try:
            return self._outcomes[key]
        except KeyError:
            pass
        argument = self.sample(kind)
        try:
            result = function(argument)
        except Exception as error:
            let_interruptions_through(error)
            return None
        table = LookupTable.of(result, self.channels)
        outcome = None
        if table is not None:
            outcome = Outcome(table, type(result), result is argument, result.data_ptr() == argument.data_ptr())
        if len(self._outcomes) >= _MOST_REMEMBERED:
            self._outcomes.clear()
        self._outcomes[key] = outcome
        return outcome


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
