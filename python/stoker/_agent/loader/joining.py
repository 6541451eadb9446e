"""Has a worker's `collate_fn` stack, concatenate and pad large tensors straight into batch memory, which saves a copy.

torch's functions are replaced only while a `collate_fn` runs, and only in a worker that has had to copy a large tensor.
So a loader of text never meets these, and what a first batch imports or compiles sees torch's own.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._common.interruptions import let_interruptions_through
from ..lazy import batch_memory
from ..lazy.replay import modes_are_active
from ..patching import Function
from . import pickling

_LARGE = 1 << 20
# For smaller tensors than these, looking at each or padding each in Python would cost more than the copy.
_LEAST_JOINED = 32 << 10
_LEAST_PADDED = 256 << 10

# The thread that is in a `collate_fn`, while the replacements are in place.
_collating: int | None = None


def into_batch_memory(collate: Function) -> Function:
    def hook(samples: Any) -> Any:
        global _collating
        if pickling.largest_elsewhere < _LARGE or _collating is not None:
            return collate(samples)
        try:
            _collating = threading.get_ident()
            for replacement in _replacements():
                replacement.put_in()
            return collate(samples)
        finally:
            _collating = None
            for replacement in _replacements():
                replacement.take_out()

    return hook


class _Replacement:
    """Stands in for one of torch's functions, also as a key. `attempt` gives None to leave a call to stock."""

    def __init__(self, owner: Any, name: str, stock: Function, attempt: Function) -> None:
        self._owner, self._name, self._stock, self._attempt = owner, name, stock, attempt
        functools.update_wrapper(self, stock)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._stock

    def __hash__(self) -> int:
        return hash(self._stock)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._stock.__reduce__()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None or self._owner is not Tensor else functools.partial(self, instance)

    def put_in(self) -> None:
        # The script may have put its own there.
        if getattr(self._owner, self._name) is self._stock:
            setattr(self._owner, self._name, self)

    def take_out(self) -> None:
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._stock)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if _collating == threading.get_ident():
            try:
                result = self._attempt(*arguments, **keywords)
                if result is not None:
                    return result
            except Exception as error:
                # Stock raises its own, or takes arguments that `attempt` does not.
                let_interruptions_through(error)
        # A subclass's `__torch_function__` may ask whether it was called for this very function.
        try:
            self.take_out()
            return self._stock(*arguments, **keywords)
        finally:
            if _collating is not None:
                self.put_in()


@functools.cache
def _replacements() -> list[_Replacement]:
    functions = torch._C._VariableFunctions
    found = [_Replacement(torch, name, getattr(functions, name), _cat) for name in ("cat", "concat", "concatenate")]
    if _stacks_as_stock():
        found.append(_Replacement(torch, "stack", functions.stack, _stack))
    found.append(_Replacement(torch._C._nn, "pad_sequence", torch._C._nn.pad_sequence, _pad_sequence))
    resizes = ("resize_", "resize_as_")
    return found + [_Replacement(Tensor, name, getattr(torch._C.TensorBase, name), _make_resizable) for name in resizes]


def _bytes_of(tensors: Any, least: int) -> int:
    """Those of all the tensors, or 0 unless they are large, plain and of one type."""
    if type(tensors) not in (list, tuple) or not tensors or type(first := tensors[0]) is not Tensor:
        return 0
    if modes_are_active() or first.nbytes * 8 < least or torch.is_autocast_enabled("cpu"):
        return 0
    dtype, length = first.dtype, 0
    for tensor in tensors:
        if type(tensor) is not Tensor or tensor.dtype is not dtype or tensor.requires_grad or not tensor.is_cpu:
            return 0
        if tensor.layout is not torch.strided or tensor.is_nested:
            return 0
        length += tensor.nbytes
    is_large = length >= max(_LARGE, least * len(tensors))
    return length if is_large and not first.is_quantized and not dtype.is_complex else 0


def _output(length: int, dtype: torch.dtype) -> Tensor | None:
    """It has no elements yet, so that an operator gives it the shape and strides that it would give a new tensor."""
    # It may turn out to be a temporary, whose slab should be free again at once.
    storage: Any = batch_memory.new_storage(length, may_pack=False) if batch_memory.few_are_shared() else None
    if storage is None:
        return None
    storage._stoker_is_joined = True
    return torch.empty(0, dtype=dtype).set_(storage, 0, (0,), (1,))


def _cat(tensors: Any, dim: Any = 0, **others: Any) -> Tensor | None:
    length = _bytes_of(tensors, _LEAST_JOINED) if type(dim) is int and not others else 0
    out = _output(length, tensors[0].dtype) if length else None
    return None if out is None else torch._C._VariableFunctions.cat(tensors, dim, out=out)


def _stack(tensors: Any, dim: Any = 0, **others: Any) -> Tensor | None:
    length = _bytes_of(tensors, _LEAST_JOINED) if type(dim) is int and not others else 0
    return _stack_into(tensors, dim, functools.partial(_output, length)) if length else None


def _stack_into(tensors: Sequence[Tensor], dim: int, output: Callable[[torch.dtype], Tensor | None]) -> Tensor | None:
    """As torch does it. Its own `out` would get other strides."""
    shape, cat = tensors[0].shape, torch._C._VariableFunctions.cat
    if not -len(shape) - 1 <= dim <= len(shape) or any(tensor.shape != shape for tensor in tensors):
        return None
    dim, out = dim % (len(shape) + 1), output(tensors[0].dtype)
    if out is None:
        return None
    if dim == len(shape):
        return cat([tensor.unsqueeze(dim) for tensor in tensors], dim, out=out)
    return cat(tuple(tensors), dim, out=out).view(*shape[:dim], len(tensors), *shape[dim:])


def _stacks_as_stock() -> bool:
    for shape in ((4, 5, 3), (2, 4, 5, 3)):
        tensors = [torch.empty(shape, device="cpu").movedim(-1, -3)] * 2
        for dim in (0, 1, -1):
            ours = _stack_into(tensors, dim, lambda dtype: torch.empty(0, dtype=dtype, device="cpu"))
            if ours is None or ours.stride() != torch._C._VariableFunctions.stack(tensors, dim).stride():
                return False
    return True


def _pad_sequence(tensors: Any, batch_first: Any, value: Any, side: Any = "right") -> Tensor | None:
    is_plain = type(batch_first) is bool and type(value) in (int, float) and side in ("left", "right")
    if not is_plain or not _bytes_of(tensors, _LEAST_PADDED):
        return None
    rest, dtype = tensors[0].shape[1:], tensors[0].dtype
    if any(tensor.shape[1:] != rest for tensor in tensors):
        return None
    padding, longest = torch.full((), float(value), dtype=dtype), max(map(len, tensors))
    shape = (len(tensors), longest, *rest) if batch_first else (longest, len(tensors), *rest)
    out = _output(math.prod(shape) * dtype.itemsize, dtype)
    if out is None:
        return None
    out.set_(out.untyped_storage(), 0, shape)  # type: ignore[call-overload]
    for index, tensor in enumerate(tensors):
        row, spare = out.select(0 if batch_first else 1, index), longest - len(tensor)
        values, padded = row.split([len(tensor), spare]) if side == "right" else row.split([spare, len(tensor)])[::-1]
        values.copy_(tensor)
        padded.fill_(padding)
    return out


def _make_resizable(tensor: Any, *_: Any, **__: Any) -> None:
    """Stock's result can be enlarged, and batch memory can't."""
    with torch._C.DisableTorchFunction():
        storage = tensor.untyped_storage()
    if not vars(storage).pop("_stoker_is_joined", False):
        return
    if batch_memory.CAN_MOVE:
        storage._swap_data_ptr_(storage.clone())
        del storage.is_shared, storage.share_memory_
    else:
        tensor.set_(storage.clone(), tensor.storage_offset(), tensor.shape, tensor.stride())
