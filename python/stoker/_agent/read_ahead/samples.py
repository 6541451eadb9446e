"""Finds a sample in its data set, and the strings that the data set holds for it. None of the script's code is run."""

import bisect
import os
import pathlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils.data import ConcatDataset, Subset

from ..report.call_sites import outwards

_DATA = os.path.dirname(torch.utils.data.__file__)
_MOST_FIELDS = 16
_MOST_WRAPPERS = 3

# The attributes that lead from a data set to a column, and the field of its row, if the row has several.
Column = tuple[tuple[str, ...], str | int | None]


class Sample(NamedTuple):
    """`route` has its part's number in each `ConcatDataset` around it."""

    route: tuple[int, ...]
    number: int


def _is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and type(value).__name__ == "ndarray"


def _number(value: Any) -> int | None:
    is_tensor = type(value) is torch.Tensor and value.ndim == 0 and value.dtype == torch.int64 and value.is_cpu
    is_numpy = type(value).__module__ == "numpy" and isinstance(value, sys.modules["numpy"].integer)
    return int(value) if type(value) is int or is_tensor or is_numpy else None


def _row(column: Any, number: int) -> Any:
    if type(column) is dict:
        return column.get(number)
    is_plain = type(column) in (list, tuple, range) or (_is_array(column) and column.ndim > 0)
    return column[number] if is_plain and 0 <= number < len(column) else None


def _inherits_items(dataset: Any, kind: Any) -> bool:
    return getattr(type(dataset), "__getitem__", None) is kind.__getitem__


def locate(dataset: Any, index: Any) -> tuple[Sample, Any] | None:
    """The sample and the data set that has it, through `Subset` and `ConcatDataset`."""
    route: tuple[int, ...] = ()
    while (number := _number(index)) is not None and number >= 0:
        if _inherits_items(dataset, Subset):
            dataset, indices = dataset.dataset, dataset.indices
            is_tensor = type(indices) is torch.Tensor and indices.ndim == 1 and number < len(indices)
            index = indices[number] if is_tensor else _row(indices, number)
        elif _inherits_items(dataset, ConcatDataset):
            part = bisect.bisect_right(dataset.cumulative_sizes, number)
            if part >= len(dataset.datasets):
                break
            index = number - (part and dataset.cumulative_sizes[part - 1])
            dataset, route = dataset.datasets[part], (*route, part)
        else:
            return Sample(route, number), dataset
    return None


def being_fetched(innermost: FrameType) -> tuple[Any, Any] | None:
    """The data set and the index that torch's innermost loop over a batch has come to."""
    for frame in outwards(innermost):
        code = frame.f_code
        if code.co_name in ("<listcomp>", "__getitems__", "fetch") and code.co_filename.startswith(_DATA):
            variables = frame.f_locals
            owner = variables.get("self")
            if "idx" in variables:
                return owner if isinstance(owner, Subset) else getattr(owner, "dataset", None), variables["idx"]
            if code.co_name == "fetch":
                is_single = not getattr(owner, "auto_collation", True) and "possibly_batched_index" in variables
                return (getattr(owner, "dataset", None), variables["possibly_batched_index"]) if is_single else None
    return None


def text_of(value: Any) -> str | None:
    kind = type(value)
    if kind is str or kind is pathlib.PosixPath:
        return str(value)
    if kind.__module__ == "numpy" and isinstance(value, str | bytes):
        return os.fsdecode(value.item())  # type: ignore[union-attr]
    return os.fsdecode(value) if kind is bytes and len(value) < 4096 else None


def _attributes(value: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def _fields(row: Any) -> dict[Any, Any]:
    if type(row) is dict:
        return row
    is_flat = _is_array(row) and row.ndim == 1 and row.dtype.kind in "OSU"
    if is_flat or type(row) is list or isinstance(row, tuple):
        return dict(enumerate(row[:_MOST_FIELDS]))
    return _attributes(row) if hasattr(type(row), "__dataclass_fields__") else {}


def strings_of(dataset: Any, number: int, names: tuple[str, ...] = ()) -> Iterator[tuple[Column, str]]:
    """Also those of a data set that this one wraps, on the guess that it passes its index on."""
    for name, value in list(_attributes(dataset).items()):
        if (row := _row(value, number)) is not None:
            for field, item in [(None, row), *list(_fields(row).items())[:_MOST_FIELDS]]:
                if text := text_of(item):
                    yield ((*names, name), field), text
        elif len(names) < _MOST_WRAPPERS and hasattr(type(value), "__getitem__") and (found := locate(value, number)):
            yield from strings_of(found[1], found[0].number, (*names, name))


def string_in(column: Column, dataset: Any, number: int) -> str | None:
    (*wrappers, last), field = column
    for name in wrappers:
        if (found := locate(_attributes(dataset).get(name), number)) is None:
            return None
        (_, number), dataset = found
    row = _row(_attributes(dataset).get(last), number)
    return text_of(row if field is None else _fields(row).get(field))
