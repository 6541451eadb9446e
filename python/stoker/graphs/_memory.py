"""Tensors as runs of bytes."""

import torch

# Inductor's own way to make a tensor over another's memory. Autograd doesn't count it as a view.
reinterpret = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]
# Inductor's kernels may assume the first, and no library asks for more than the second.
LEAST_ALIGNMENT, MOST_ALIGNMENT = 16, 256


def extent(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def form(tensor: torch.Tensor) -> tuple[object, ...]:
    """All that says how to read its bytes. torch conjugates and negates lazily, and has zeros without memory."""
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg(), tensor._is_zerotensor()


def has_gaps(tensor: torch.Tensor) -> bool:
    return extent(tensor) > tensor.numel() * tensor.element_size()


def storage_start(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def over(
    base: torch.Tensor,
    offset: int,
    dtype: torch.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    bits: tuple[bool, bool] | None = None,
) -> torch.Tensor:
    """A tensor that starts `offset` bytes after `base`.

    `bits` are its conjugate and negative bits. They may be left out if neither it nor `base` has one.
    """
    tensor: torch.Tensor
    if dtype == base.dtype:
        tensor = reinterpret(base, shape, strides, offset // dtype.itemsize)
    else:
        start = (base.storage_offset() * base.element_size() + offset) // dtype.itemsize
        tensor = base.new_empty(0, dtype=dtype).set_(base.untyped_storage(), start, shape, strides)
    if bits is not None:
        torch._C._set_conj(tensor, bits[0])
        torch._C._set_neg(tensor, bits[1])
    return tensor


def stand_in(like: torch.Tensor, shift: int = 0) -> torch.Tensor:
    """New memory that is read the same way, `shift` bytes past an aligned address. No other starts where it ends."""
    memory = like.new_empty((shift + extent(like)) // like.element_size() + 1)
    return over(memory, shift, like.dtype, tuple(like.shape), like.stride(), (like.is_conj(), like.is_neg()))
