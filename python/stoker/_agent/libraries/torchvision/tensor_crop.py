"""Views of a recorded tensor, which is what torchvision's crops are, and picking instances of a mask."""

import math
import operator
import sys
from typing import Any

import torch
from torch import Tensor

from ...._native import Step
from ...lazy.adoption import Form
from ...lazy.frames import Recipes, join, split
from ...lazy.tensor_plans import NewTensor, View
from ...patching import Function
from ..declaration import Operator, declare
from .bindings import V1, V2, probe_tensors, torch_functions

_ALL = slice(None)


def _index(_stock: Function, form: Form, index: Any) -> NewTensor | View | None:
    if type(index) is Tensor:
        return _pick(form, index)
    return _view(form, list(index) if type(index) is tuple else [index])


def _view(form: Form, parts: list[Any]) -> View | None:
    """It takes slices of the rows and columns, and adds or drops leading dimensions of one."""
    if not all(part is None or part is ... or type(part) in (slice, int) for part in parts):
        return None
    missing = len(form.shape) - sum(part is not None and part is not ... for part in parts)
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [_ALL] * missing
    if missing < 0 or ... in parts or type(parts[-2]) is not slice or type(parts[-1]) is not slice:
        return None
    shape, strides, axis = [], [], 0
    for part in parts[:-2]:
        length, stride = form.shape[axis], form.strides[axis]
        if part is None:
            shape.append(1)
            strides.append(length * stride)
            continue
        axis += 1
        if type(part) is slice and part.indices(length) == (0, length, 1):
            shape.append(length)
            strides.append(stride)
        elif length > 1 or part not in (0, -1):
            return None
    (top, bottom, down), (left, right, across) = parts[-2].indices(form.shape[-2]), parts[-1].indices(form.shape[-1])
    size = right - left, bottom - top
    if (down, across) != (1, 1) or min(size) < 2 or len(shape) > 3:
        return None
    steps = () if size == form.size else (Step("crop", (left, top, right, bottom)),)
    offset = top * form.strides[-2] + left * form.strides[-1]
    return View(steps, (*shape, size[1], size[0]), (*strides, *form.strides[-2:]), offset)


def _unsqueeze(_stock: Function, form: Form, dim: Any) -> View | None:
    axis = range(len(form.shape) + 1)[dim] if type(dim) is int else None
    return None if axis is None else _view(form, [*[_ALL] * axis, None, ...])


def _squeeze(_stock: Function, form: Form, dim: Any = ...) -> View | None:
    if dim is not ... and type(dim) is not int:
        return None
    axes = range(len(form.shape)) if dim is ... else [range(len(form.shape))[dim]]
    return _view(form, [0 if length == 1 and axis in axes else _ALL for axis, length in enumerate(form.shape)])


def _expand(_stock: Function, form: Form, *sizes: Any) -> View | None:
    """From gray to three channels that share their memory."""
    shape = tuple(map(operator.index, sizes[0] if len(sizes) == 1 else sizes))
    if form.shape[-3] != 1 or shape != (*form.shape[:-3], 3, *form.shape[-2:]):
        return None
    step = Step("convert", 3) if form.table.is_lookup else Step("permute", (0, 0, 0))
    return View((step,), shape, (*form.strides[:-3], 0, *form.strides[-2:]))


def _pick(form: Form, index: Tensor) -> NewTensor | None:
    """`masks[is_valid]` and `masks[indices]`, and the same of a clip's frames."""
    count, is_flags = form.shape[0], index.dtype == torch.bool
    if len(form.shape) not in (3, 4) or index.ndim != 1 or not index.is_cpu:
        return None
    if (len(index) != count if is_flags else index.dtype != torch.int64) or not 0 < len(index) <= 1024:
        return None
    values = index.tolist()
    rows = [row for row, flag in enumerate(values) if flag] if is_flags else [range(count)[row] for row in values]
    splits = len(form.shape) == 3 and form.channels > 1
    if not rows or not form.table.repeats_every(math.prod(form.shape[1:-2])):
        return None

    def pick(recipes: Recipes) -> Recipes | None:
        frames = split(recipes)
        if splits:
            planes = [plane for row in rows if (plane := frames[0].then("permute", (row,))) is not None]
            return join(planes) if len(planes) == len(rows) else None
        each = len(frames) // count
        return join([frame for row in rows for frame in frames[row * each : (row + 1) * each]])

    def trial(sample: Tensor) -> Tensor:
        return sample[torch.arange(count) < len(rows) if is_flags else torch.zeros(len(rows), dtype=torch.int64)]

    return NewTensor((), trial, (is_flags, len(rows)), pick=pick)


def _probe(image: Any) -> list[Any]:
    crops = []
    for module in filter(None, map(sys.modules.get, (V1, V2))):
        for tensor in probe_tensors(image)[: 1 if module.__name__ == V1 else 2]:
            crops += [module.center_crop(tensor, size) for size in ([21], [20, 24], [image.height, 8])]
            crops += [module.crop(crops[-2], 1, 2, 9, 11), tensor[None][0, :, 3:].unsqueeze(0).squeeze(0)[..., :-2]]
    picked = probe_tensors(image)[0][torch.tensor([0, -1, 0])][torch.tensor([True, False, True])]
    # A view is computed from its base, and only a further step from the cropped recipe.
    return [picked, *(it for crop in crops for it in (crop, crop.double()))]


declare(
    Operator(
        "tensor crop",
        takes="tensor",
        covers="Crops and other slices of rows and columns; `unsqueeze` and `squeeze`; picking instances of a mask, "
        "as `SanitizeBoundingBoxes` does",
        refuses="A crop that reaches past the edges, a side of one pixel, and later steps in place",
        native=["crop", "permute", "convert"],
        bindings=[
            torch_functions(_index, Tensor.__getitem__),
            torch_functions(_unsqueeze, Tensor.unsqueeze, torch.unsqueeze),
            torch_functions(_squeeze, Tensor.squeeze, torch.squeeze),
            torch_functions(_expand, Tensor.expand),
        ],
        probe=_probe,
    )
)
