"""Pads of tensors. A constant that no byte stands for, such as 0 after `Normalize`, is written over the border."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...._native import Step
from ...lazy.adoption import Form
from ...lazy.lookup_table import LookupTable, bytes_of
from ...lazy.tensor_plans import NewTensor
from ...patching import Function
from ..declaration import Operator, declare
from .bindings import V2, image_kernel, probe_tensors, torch_functions

# It pads a tensor by a left, top, right and bottom.
_Pad = Callable[[Tensor, list[int]], Tensor]


def _fill(table: LookupTable, channels: int, pad: _Pad, sample: Tensor) -> tuple[bytes, tuple[int, ...] | None] | None:
    """The elements that stock fills one pixel with, and bytes that the table turns into them, if there are any."""
    corners = pad(sample, [1] * 4)[..., 0, 0].clone(memory_format=torch.contiguous_format).view(-1, channels)
    if not bool((corners == corners[0]).all()):
        return None
    pixel, size = bytes_of(corners[0]), table.dtype.itemsize
    elements = [table.values[start : start + size] for start in range(0, 256 * channels * size, size)]
    rows = [(elements[256 * it : 256 * (it + 1)], pixel[size * it : size * (it + 1)]) for it in range(channels)]
    if not table.is_lookup or not all(element in row for row, element in rows):
        return pixel, None
    return pixel, (tuple(row.index(element) for row, element in rows) * 3)[:3]


def _plan(form: Form, sides: list[int], mode: str, fill: Any, pad: _Pad, stock: Function) -> NewTensor | None:
    (width, height), (left, top, right, bottom), table = form.size, sides, form.table
    fill = tuple(fill) if type(fill) is list else fill
    numbers = fill if type(fill) is tuple else (fill,)
    if any(type(side) is not int or side < 0 for side in sides) or not {*map(type, numbers)} <= {
        int,
        float,
        type(None),
    }:
        return None
    key, small = (mode, repr(fill)), [min(side, 1) for side in sides]
    plan = NewTensor((), lambda sample: pad(sample, small), (*key, *small))
    if mode != "constant":
        fits = mode == "edge" or (max(left, right) < width and max(top, bottom) < height)
        return plan._replace(steps=[Step("pad", sides, mode, (0, 0, 0))]) if fits and table.survives_float32 else None
    found = table.remembered((stock, key, form.channels), Tensor, lambda it: _fill(table, form.channels, pad, it))
    if found is None:
        return None
    pixel, color = found
    if color is not None:
        return plan._replace(steps=[Step("pad", sides, mode, color)])
    across = left + width + right
    borders = (0, 0, across, top), (0, top, left, height), (left + width, top, right, height)
    boxes = [box for box in (*borders, (0, top + height, across, bottom)) if box[2] and box[3]]
    step = Step("crop", (-left, -top, width + right, height + bottom))
    return plan._replace(steps=[step], patches=tuple(Step("erase", box, pixel) for box in boxes))


def _bind(
    stock: Function, form: Form, padding: Any, fill: Any = None, padding_mode: Any = "constant"
) -> NewTensor | None:
    left, right, top, bottom = sys.modules[V2]._geometry._parse_pad_padding(padding)

    def pad(tensor: Tensor, sides: list[int]) -> Tensor:
        return stock(tensor, sides, fill, padding_mode)  # type: ignore[no-any-return]

    return _plan(form, [left, top, right, bottom], padding_mode, fill, pad, stock)


def _bind_torch(stock: Function, form: Form, pad: Any, mode: Any = "constant", value: Any = None) -> NewTensor | None:
    if (
        mode != "constant"
        or len(pad) % 2
        or len(pad) not in range(1, 2 * len(form.shape) + 1)
        or type(value) in (list, tuple)
    ):
        return None
    widths: list[Any] = [*pad, 0, 0]
    left, right, top, bottom, *others = widths
    if any(type(side) is not int or side for side in others):
        return None

    def padded(tensor: Tensor, sides: list[int]) -> Tensor:
        return stock(tensor, [sides[0], sides[2], sides[1], sides[3]], value=value)  # type: ignore[no-any-return]

    return _plan(form, [left, top, right, bottom], mode, value, padded, stock)


def _probe(image: Any) -> list[Any]:
    tensors = [*probe_tensors(image), *probe_tensors(image, floats=True)]
    results = [torch.nn.functional.pad(tensor, (0, 3, 2, 1), value=7) for tensor in tensors]
    if v2 := sys.modules.get(V2):
        cases = (
            ([1, 2, 3, 0], [9, 1, 0][: len(image.mode)]),
            ([2, 30], None, "reflect"),
            (3, 0, "edge"),
            (4, 0, "symmetric"),
        )
        results += [v2.pad(tensor, *case) for tensor in tensors for case in cases]
    return results


declare(
    Operator(
        "tensor pad",
        takes="tensor",
        covers="v2's `pad` in every mode, and torch's with a constant, also after `Normalize`",
        refuses="Negative padding; modes other than constant after a resize of floats",
        native=["pad", "crop", "erase"],
        bindings=[torch_functions(_bind_torch, torch.nn.functional.pad), image_kernel("pad", _bind)],
        probe=_probe,
    )
)
