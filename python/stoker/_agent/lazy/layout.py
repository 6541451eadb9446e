"""Strides apart from sizes.

torch lays a result out by the order of its argument's strides, and by whether they leave gaps. So a call on a small
tensor with the same order and gaps, a *miniature*, shows the strides that it gives at any size.
"""

import functools

import torch
from torch import Tensor

# The height and width of a miniature. Its other dimensions are those of the tensor.
SIDE = 16

Sizes = tuple[int, ...]
# For each stride, a number and what multiplies it: 1, the width, the height or the area.
Formula = tuple[tuple[int, int], ...]


def _innermost_first(shape: Sizes, strides: Sizes) -> list[int]:
    return sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis]))


@functools.lru_cache(maxsize=256)
def miniature(shape: Sizes, strides: Sizes) -> Sizes | None:
    """The strides of a tensor's miniature; or None if its dimensions overlap, other than by a stride of 0."""
    if len(shape) < 2 or min(shape[-2:]) < 2 or 0 in shape:
        return None
    small_shape, result = (*shape[:-2], SIDE, SIDE), [0] * len(shape)
    extent = small_extent = 1
    for axis in _innermost_first(shape, strides):
        if strides[axis] >= extent:
            result[axis] = small_extent + (strides[axis] > extent)
            extent, small_extent = strides[axis] * shape[axis], result[axis] * small_shape[axis]
        elif strides[axis] or axis >= len(shape) - 2:
            return None
    return tuple(result)


def formula(shape: Sizes, strides: Sizes) -> Formula | None:
    """How a miniature's strides follow from its width and height; or None if they have gaps or overlaps."""
    result, extent, number, sides = [(0, 0)] * len(shape), 1, 1, 0
    for axis in _innermost_first(shape, strides):
        if strides[axis] != extent:
            return None
        result[axis], extent = (number, sides), extent * shape[axis]
        if axis < len(shape) - 2:
            number *= shape[axis]
        else:
            sides += len(shape) - axis
    return tuple(result)


def laid_out(values: Tensor, strides: Sizes) -> Tensor:
    """A copy with these strides."""
    copy = torch.empty_strided(values.shape, strides, dtype=values.dtype, device="cpu")
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    copy[distinct] = values[distinct]
    return copy
