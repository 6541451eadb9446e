"""A tensor that has a shape and a recipe, but no memory until something needs its values.

Then it *becomes* a plain tensor, in place, so that identity, views and in-place changes all behave as stock.
"""

import sys
import threading
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass
from torch.utils._pytree import tree_leaves, tree_map

from .stacking import CAT, STACK, copy_into_window, copy_source, stack
from .storage import RECORDED_KINDS, LazyStorage, open_storage
from .tensor_plans import Bind, record
from .tensor_steps import record_assignment, record_call

_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "ndim", "device", "layout", "requires_grad")),
    *(getattr(Tensor, name).__get__ for name in ("is_cpu", "is_cuda", "is_nested", "is_sparse", "is_quantized")),
    *(getattr(Tensor, name) for name in ("size", "dim", "ndimension", "numel", "stride", "is_contiguous", "__len__")),
    Tensor.is_floating_point,
    Tensor.element_size,
    torch.is_floating_point,
}
# Each is exactly rounded, so that vector and scalar code in torch agree, wherever in the image a value falls.
_POINTWISE = {
    *(getattr(Tensor, f"{name}{suffix}") for name in ("add", "sub", "mul", "div") for suffix in ("", "_")),
    *(getattr(Tensor, f"__{side}{name}__") for name in ("add", "sub", "mul", "truediv") for side in ("", "i")),
    *(getattr(Tensor, name) for name in ("__radd__", "__rsub__", "__rmul__", "contiguous", "clone")),
    *(getattr(Tensor, name) for name in ("to", "float", "double", "half", "bfloat16", "long")),
}
_EXACT_DTYPES = (torch.uint8, torch.float32, torch.float64, torch.bool, torch.int64)
# By a function of torch: the operator that records its calls on a recorded tensor, and how that binds them.
METHODS: dict[Any, tuple[str, Bind]] = {}


class _PassesForPlain(type(Tensor)):  # type: ignore[misc]
    """torchvision, and scripts, look up `type(x)` in dictionaries, where a miss would silently take a default."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or (other is cls._stoker_kind and other is not None)

    def __hash__(cls) -> int:
        return hash(cls._stoker_kind or id(cls))

    def __subclasscheck__(cls, other: type) -> bool:
        # torch lists the classes of a call's tensors, and then a plain class's `__torch_function__` refuses any that
        # it is not a subclass of. Another thread may have made the tensor plain in between.
        if other is cls._stoker_kind and sys._getframe(1).f_code.co_name == "<genexpr>":
            return sys._getframe(2).f_code.co_name == "__torch_function__"
        return type.__subclasscheck__(cls, other)


class _Thread(threading.local):
    is_retrying = False


_thread = _Thread()


class Recorded(Tensor, metaclass=_PassesForPlain):
    """Each class that stands in for another derives from this. It must not pass for `Tensor` itself, or torchvision
    would find an image's kernel among the bases of a mask."""

    _stoker_kind: Any = None
    _stoker_storage: LazyStorage

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if function in _METADATA:
            with DisableTorchFunctionSubclass():
                return function(*arguments, **keywords)
        result = None
        if (
            function in _POINTWISE
            and not keywords
            and all(map(_may_be_constant, arguments[1:]))
            and len(arguments) <= 2
        ):
            storage = open_storage(arguments[0])
            if storage is not None and storage.table.dtype in _EXACT_DTYPES:
                result = record_call(function, arguments, keywords)
        elif function in (STACK, CAT) and arguments[1:] in ((), (0,)) and keywords in ({}, {"dim": 0}) and arguments:
            result = stack(arguments[0], function)
        elif function is Tensor.copy_ and len(arguments) == 2 and not keywords and copy_into_window(*arguments):
            return arguments[0]
        elif function is Tensor.copy_ and len(arguments) == 2 and (source := copy_source(*arguments)) is not None:
            return function(arguments[0], source, **keywords)
        elif function is Tensor.__setitem__ and (record_assignment(*arguments) or _assign_to_window(*arguments)):
            return None
        if result is None and function in METHODS and arguments and open_storage(arguments[0]):
            result = record(*METHODS[function], function, arguments, keywords)
        if result is not None:
            return result
        if make_real((arguments, keywords), _name(function)):
            return function(*arguments, **keywords)
        if not _thread.is_retrying:
            # Another thread may have just made it plain.
            try:
                _thread.is_retrying = True
                return function(*arguments, **keywords)
            finally:
                _thread.is_retrying = False
        # It is inside a container that can't be searched, so only the dispatcher will find it.
        with DisableTorchFunctionSubclass():
            return function(*arguments, **keywords)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:  # type: ignore[override]
        """The net under calls that skip `__torch_function__`. C++ holds the tensor here, so it can't be swapped."""

        def real(value: Any) -> Any:
            storage = _storage_of(value)
            return value if storage is None else storage.compute(str(function))

        return function(*tree_map(real, arguments), **tree_map(real, keywords or {}))

    def as_subclass(self, kind: Any) -> Any:
        kind = getattr(kind, "_stoker_kind", kind)
        if kind in RECORDED_KINDS and (storage := _storage_of(self)) is not None:
            with storage.fetch.lock:
                if storage.open_fetch():
                    return storage.tensor(kind)
        make_real(self, "Tensor.as_subclass")
        return self.as_subclass(kind)

    def __reduce_ex__(self, protocol: Any) -> Any:
        make_real(self, "pickling")
        return self.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        make_real(self, "deepcopy")
        return self.__deepcopy__(memo)

    def __repr__(self) -> str:  # type: ignore[override]
        make_real(self, "repr")
        return repr(self)


def stand_in(recorded: Any) -> None:
    """Has a class stand in for its kind, under the same name, which scripts also test."""
    kind = recorded._stoker_kind
    recorded.__module__, recorded.__name__, recorded.__qualname__ = kind.__module__, kind.__name__, kind.__qualname__
    RECORDED_KINDS[kind] = recorded


class RecordedTensor(Recorded):  # type: ignore[metaclass]
    _stoker_kind = Tensor


stand_in(RecordedTensor)


def _storage_of(value: Any) -> LazyStorage | None:
    return getattr(value, "_stoker_storage", None) if isinstance(value, Recorded) else None


def _assign_to_window(batch: Any, index: Any, tensor: Any) -> bool:
    """`batch[i, :, :height, :width] = tensor`. Any error is left for stock to raise."""
    is_view = type(index) is tuple and all(part is ... or type(part) in (int, slice) for part in index)
    if not is_view or type(batch) is not Tensor:
        return False
    try:
        window = batch[index]
    except (IndexError, RuntimeError, TypeError, ValueError):
        return False
    return copy_into_window(window, tensor)


def _may_be_constant(value: Any) -> bool:
    return type(value) in (int, float, torch.dtype) or type(value) is Tensor


def _name(function: Any) -> str:
    name = getattr(function, "__name__", "an operation")
    return f"`{getattr(function.__self__, '__name__', name) if name in ('__get__', '__set__') else name}`"


def make_real(values: Any, operation: str) -> bool:
    """Turns every recorded tensor among `values` into a plain one, and says whether there was any."""
    storages = [storage for value in tree_leaves(values) if (storage := _storage_of(value)) is not None]
    for storage in storages:
        storage.make_real(operation)
    return bool(storages)
