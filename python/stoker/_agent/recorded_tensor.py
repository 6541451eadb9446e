"""A tensor that has a shape and a recipe, but no memory until something needs its values.

Then it *becomes* a plain tensor, in place, so that identity, views and in-place changes all behave as stock.
"""

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DisableTorchFunctionSubclass
from torch.utils._pytree import tree_leaves, tree_map

from .._native import Patch, Recipe
from . import batch_memory
from .fetch import Fetch, Origin, contain, current, engine
from .replay import Replay, correction, play
from .ramp import Function, Ramp, bytes_of, constant

Tensor = torch.Tensor


class Cell:
    """The memory that one or more recorded tensors share."""

    __slots__ = ("__weakref__", "origin", "patches", "ramp", "real", "recipe", "replay", "tensors", "turn")

    def __init__(
        self,
        recipe: Recipe,
        ramp: Ramp,
        patches: tuple[Patch, ...],
        replay: Replay,
        origin: Origin,
        fetch: Fetch,
    ) -> None:
        self.recipe, self.ramp, self.patches, self.replay, self.origin = recipe, ramp, patches, replay, origin
        self.turn = fetch.turn
        self.real: Tensor | None = None
        self.tensors: list[weakref.ref[RecordedTensor]] = []
        fetch.tensors.append(weakref.ref(self))

    def shape(self) -> tuple[int, int, int]:
        width, height = self.recipe.size
        return self.ramp.channels, height, width

    def tensor(self, kind: type) -> Tensor:
        """A new tensor of this class over this memory."""
        ramp, (width, height) = self.ramp, self.recipe.size
        tensor: Any = Tensor._make_wrapper_subclass(
            RECORDED_KINDS[kind], (ramp.channels, height, width), ramp.strides(width, height), dtype=ramp.dtype
        )
        tensor._stoker_cell = self
        self.tensors.append(weakref.ref(tensor))
        return tensor  # type: ignore[no-any-return]

    def open_fetch(self) -> Fetch | None:
        """The fetch for which it still records."""
        fetch = current.fetch
        return fetch if fetch is not None and fetch.turn is self.turn and self.real is None else None

    def compute(self, operation: str) -> Tensor:
        fetch = self.open_fetch()
        if fetch is not None and fetch.collating:
            # A `collate_fn` that reads one sample will read them all, and together they can use several threads.
            fetch.compute_tensors()
        elif fetch is not None:
            fetch.leave(self.origin, "{} has no native form", operation)
        if self.real is None:
            _allocate([self])
        assert self.real is not None
        return self.real

    @staticmethod
    def compute_all(cells: "Sequence[Cell]") -> None:
        _allocate([cell for cell in cells if cell.real is None])
        for cell in cells:
            cell.become_real()

    def become_real(self) -> None:
        tensors, self.tensors = self.tensors, []
        for reference in tensors:
            tensor: Any = reference()
            if tensor is not None and self.real is not None:
                torch._C._swap_tensor_impl(tensor, self.real.detach())  # type: ignore[attr-defined]
                tensor.__class__ = tensor._stoker_kind
                del tensor._stoker_cell


def _allocate(cells: Sequence[Cell]) -> None:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        outputs = [
            torch.empty_strided(cell.shape(), cell.ramp.strides(*cell.recipe.size), dtype=cell.ramp.dtype, device="cpu")
            for cell in cells
        ]
    spans = [(output.data_ptr(), output.nbytes) for output in outputs]
    _write(cells, spans, outputs.__getitem__, keep_layout=True)
    for cell, output in zip(cells, outputs, strict=True):
        if cell.real is None:
            cell.real = output
            del cell.recipe, cell.replay


def _write(
    cells: Sequence[Cell], spans: Sequence[tuple[int, int]], output: Callable[[int], Tensor], *, keep_layout: bool
) -> None:
    """Computes each cell at its address and length, which `output` also gives as a tensor."""
    fetch = current.fetch
    jobs = [
        (cell.recipe, cell.ramp.elements, keep_layout and cell.ramp.interleaved, cell.patches, *span)
        for cell, span in zip(cells, spans, strict=True)
    ]
    try:
        outcomes = (fetch.engine() if fetch else engine()).write_tensors(jobs, bool(fetch and fetch.spare_time))
    except BaseException as error:
        contain(error)
        outcomes = [None] * len(jobs)
    for index, (cell, cached) in enumerate(zip(cells, outcomes, strict=True)):
        expected = None
        if cached is None:
            expected = play(cell.replay)
            if fetch is not None:
                fetch.leave(cell.origin, "decoding a damaged JPEG")
        elif fetch is not None:
            cell.origin.cached |= cached
            fetch.computed = True
            if fetch.tally is not None and fetch.tally.verifying:
                expected = _correction(fetch, cell, output(index))
        if expected is not None:
            output(index).copy_(expected)


def _correction(fetch: Fetch, cell: Cell, actual: Tensor) -> Tensor | None:
    def matches(stock: Tensor) -> bool:
        form = (actual.dtype, actual.shape, cell.ramp.strides(*cell.recipe.size))
        return (stock.dtype, stock.shape, stock.stride()) == form and bytes_of(stock) == bytes_of(actual)

    return correction(fetch, cell.replay, matches, "tensor")


def stack(tensors: Sequence[Any]) -> Tensor | None:
    """`torch.stack`, computed straight into the result; or None if that might differ from stock."""
    fetch = current.fetch
    cells = {index: cell for index, tensor in enumerate(tensors) if (cell := open_cell(tensor)) is not None}
    if fetch is None or not cells or modes_are_active():
        return None
    index, first = next(iter(cells.items()))
    shape, dtype, kind = first.shape(), first.ramp.dtype, tensors[index]._stoker_kind
    forms = {(cell.ramp, tensors[index]._stoker_kind) for index, cell in cells.items()}
    if any(cell.shape() != shape for cell in cells.values()) or any(ramp.dtype != dtype for ramp, _ in forms):
        return None
    others = {index: tensor for index, tensor in enumerate(tensors) if index not in cells}
    for tensor in others.values():
        plain = type(tensor) in (Tensor, kind) and tensor.is_cpu and tensor.layout == torch.strided
        if not plain or tensor.shape != shape or tensor.dtype != dtype or tensor.requires_grad:
            return None
    trial = torch.stack([ramp.sample(kind) for ramp, kind in forms] * min(len(tensors), 2))
    if type(trial) is not Tensor or trial.stride() != torch.empty(trial.shape).stride():
        return None

    batch = batch_memory.empty((len(tensors), *shape), dtype, shared=fetch.collating)
    start, length = batch.data_ptr(), batch.nbytes // len(tensors)
    places = list(cells)
    spans = [(start + place * length, length) for place in places]
    _write(list(cells.values()), spans, lambda index: batch[places[index]], keep_layout=False)
    for index, tensor in others.items():
        batch[index].copy_(tensor)
    return batch


def modes_are_active() -> bool:
    """Whether something, such as a default device or a tracer, is watching or changing every tensor operation."""
    return bool(torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack())


def open_cell(tensor: Any) -> Cell | None:
    if not isinstance(tensor, RecordedTensor):
        return None
    cell = tensor._stoker_cell
    return cell if cell.open_fetch() else None


def record(tensor: Any, key: Any, function: Function, patch: Patch | None = None, stock: Any = None) -> Tensor | None:
    """Records `function`, which is pointwise, and then perhaps a patch; `stock` does both the stock way."""
    cell, fetch = open_cell(tensor), current.fetch
    if cell is None or fetch is None or (cell.patches and patch is None) or modes_are_active():
        return None
    kind = tensor._stoker_kind
    step = cell.ramp.after(key, kind, function)
    if step is None or step.kind not in RECORDED_KINDS:
        return None
    replay = (cell.replay, _as_kind, (kind, stock or function))
    patches = cell.patches if patch is None else (*cell.patches, patch)
    if not step.same_memory:
        return Cell(cell.recipe, step.ramp, patches, replay, cell.origin, fetch).tensor(step.kind)
    cell.ramp, cell.patches, cell.replay = step.ramp, patches, replay
    return tensor if step.same_object else cell.tensor(step.kind)  # type: ignore[no-any-return]


def record_patch(tensor: Any, erase: Callable[..., Any], box: tuple[Any, ...], values: Any, inplace: bool) -> Any:
    """Records `erase`, which is like torchvision's; `box` is its top, left, height and width."""
    cell, fetch = open_cell(tensor), current.fetch
    if cell is None or fetch is None or type(values) is not Tensor or not fetch.variant("erase"):
        return None
    (channels, full_height, full_width), (top, left, height, width) = cell.shape(), box
    if not all(type(number) is int for number in box) or values.requires_grad or not values.is_cpu:
        return None
    inside = 0 <= top < top + height <= full_height and 0 <= left < left + width <= full_width
    if not inside or values.shape not in ((1, 1, 1), (channels, 1, 1), (channels, height, width)):
        return None
    values = values.to(cell.ramp.dtype, copy=True).expand(channels, -1, -1)
    return record(
        tensor,
        (erase, inplace),
        lambda ramp: erase(ramp, 0, 0, 0, 0, values[:, :1, :1], inplace),
        Patch(left, top, width, height, bytes_of(values)),
        lambda real: erase(real, *box, values, inplace),
    )


def _assign(tensor: Tensor, top: int, left: int, height: int, width: int, values: Tensor, _inplace: bool) -> Tensor:
    tensor[:, top : top + height, left : left + width] = values
    return tensor


def _record_assignment(tensor: Any, index: Any, values: Any) -> bool:
    """Records `tensor[:, top:bottom, left:right] = values`, which is how timm erases."""
    if type(index) is not tuple or [type(part) for part in index] != [slice] * 3 or index[0] != slice(None):
        return False
    _, rows, columns = index
    if not all(type(part.start) is type(part.stop) is int and part.step is None for part in (rows, columns)):
        return False
    box = (rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)
    return record_patch(tensor, _assign, box, values, True) is not None


def _as_kind(tensor: Tensor, kind: type, function: Function) -> Any:
    return function(tensor.as_subclass(kind)).as_subclass(Tensor)


def record_call(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Tensor | None:
    """Records a pointwise `function` of a recorded tensor, which comes first, and constants."""
    fetch = current.fetch
    if fetch is None or not fetch.variant("normalize"):
        return None
    try:
        key = (function, *map(constant, arguments[1:]), *[(name, constant(value)) for name, value in keywords.items()])
    except TypeError:
        return None
    frozen = _frozen_calls.get(key)
    if frozen is None:
        if len(_frozen_calls) > 256:
            _frozen_calls.clear()
        rest, keywords = copy.deepcopy((arguments[1:], keywords))
        frozen = _frozen_calls[key] = lambda tensor: function(tensor, *rest, **keywords)
    return record(arguments[0], frozen, frozen)


# Calls with their own copies of their arguments, which the script might change before a replay.
_frozen_calls: dict[Any, Function] = {}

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
    getattr(Tensor, name)
    for base in ("add", "sub", "mul", "div")
    for name in (base, f"{base}_", *(f"__{side}{base.replace('div', 'truediv')}__" for side in ("", "i")))
} | {Tensor.float, Tensor.double, Tensor.to, Tensor.contiguous, Tensor.clone}


class _PassesForPlain(type(Tensor)):  # type: ignore[misc]
    """torchvision, and scripts, look up `type(x)` in dictionaries, where a miss would silently take a default."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._stoker_kind

    def __hash__(cls) -> int:
        return hash(cls._stoker_kind)


class RecordedTensor(Tensor, metaclass=_PassesForPlain):
    _stoker_kind: type = Tensor
    _stoker_cell: Cell

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if function in _METADATA:
            with DisableTorchFunctionSubclass():
                return function(*arguments, **keywords)
        result = None
        if function in _POINTWISE and not keywords and all(map(_is_scalar, arguments[1:])) and len(arguments) <= 2:
            cell = open_cell(arguments[0])
            if cell is not None and cell.ramp.dtype in (torch.uint8, torch.float32, torch.float64):
                result = record_call(function, arguments, keywords)
        elif function is torch.stack and arguments[1:] in ((), (0,)) and keywords in ({}, {"dim": 0}) and arguments:
            result = stack(arguments[0])
        elif function is Tensor.__setitem__ and _record_assignment(*arguments):
            return None
        if result is not None:
            return result
        if make_real((arguments, keywords), f"Tensor.{getattr(function, '__name__', 'operation')}"):
            return function(*arguments, **keywords)
        # It is inside a container that can't be searched, so only the dispatcher will find it.
        with DisableTorchFunctionSubclass():
            return function(*arguments, **keywords)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        """The net under calls that skip `__torch_function__`. C++ holds the tensor here, so it can't be swapped."""

        def real(value: Any) -> Any:
            return value._stoker_cell.compute(str(function)) if isinstance(value, RecordedTensor) else value

        return function(*tree_map(real, arguments), **tree_map(real, keywords or {}))

    def as_subclass(self, kind: Any) -> Any:
        kind = getattr(kind, "_stoker_kind", kind)
        if kind in RECORDED_KINDS and self._stoker_cell.open_fetch():
            return self._stoker_cell.tensor(kind)
        make_real(self, "Tensor.as_subclass")
        return self.as_subclass(kind)

    def __reduce_ex__(self, protocol: Any) -> Any:
        make_real(self, "pickling")
        return self.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        make_real(self, "deepcopy")
        return self.__deepcopy__(memo)

    def __repr__(self, **keywords: Any) -> str:
        make_real(self, "repr")
        return self.__repr__(**keywords)


# Each class of tensor that can be recorded, and the class that stands in for it.
RECORDED_KINDS: dict[type, type] = {Tensor: RecordedTensor}


def _is_scalar(value: Any) -> bool:
    return type(value) in (int, float, torch.dtype)


def make_real(values: Any, operation: str) -> bool:
    """Turns every recorded tensor among `values` into a plain one, and says whether there was any."""
    cells = [value._stoker_cell for value in tree_leaves(values) if isinstance(value, RecordedTensor)]
    for cell in cells:
        cell.compute(operation)
        cell.become_real()
    return bool(cells)
