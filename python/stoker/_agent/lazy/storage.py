"""The memory behind recorded tensors, and computing it."""

import operator
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from ..._native import Recipe, Step
from ..report.timing import clock
from ..verify.verifier import Origin
from .fetch import Fetch, contain, current, engine
from .guards import raise_guards
from .lookup_table import LookupTable, bytes_of
from .replay import Replay, correction, play

# Each class of tensor that can be recorded, and the class that stands in for it.
RECORDED_KINDS: dict[type, Any] = {}


class LazyStorage:
    """The memory that one or more recorded tensors share. Its recipe is used only under its fetch's lock."""

    __slots__ = (
        "__weakref__",
        "extent",
        "fetch",
        "generation",
        "inference",
        "is_shared",
        "origin",
        "patches",
        "planar",
        "real",
        "recipe",
        "replay",
        "table",
        "tensors",
    )
    # What it is a view of.
    base: "LazyStorage | None" = None

    def __init__(
        self,
        recipe: Recipe,
        table: LookupTable,
        patches: tuple[Step, ...],
        replay: Replay,
        origin: Origin,
        fetch: Fetch,
    ) -> None:
        self.recipe, self.table, self.patches, self.replay, self.origin = recipe, table, patches, replay, origin
        self.fetch, self.generation = fetch, fetch.generation
        self.inference = torch.is_inference_mode_enabled()
        # The width and height that its strides follow from, and whether a view shows the same memory.
        self.extent, self.is_shared = recipe.size, False
        self.real: Tensor | None = None
        # A contiguous copy of its values, if one has been made.
        self.planar: Tensor | None = None
        # Each with whether stock would have made it a view, which autograd can tell.
        self.tensors: list[tuple[weakref.ref[Tensor], bool]] = []
        self.note_step("to tensor")
        fetch.tensors.append(weakref.ref(self))
        raise_guards(fetch)

    def note_step(self, name: str) -> None:
        origin = self.origin
        origin.steps.add(name)
        if origin.default_dtype is not torch.get_default_dtype():
            origin.default_dtype = None

    def shape(self) -> tuple[int, int, int]:
        width, height = self.recipe.size
        return self.table.channels, height, width

    def tensor(self, kind: type) -> Tensor:
        """A new tensor of this class over this memory."""
        table, (width, height) = self.table, self.recipe.size
        tensor: Any = Tensor._make_wrapper_subclass(
            RECORDED_KINDS[kind], (table.channels, height, width), table.strides(*self.extent), dtype=table.dtype
        )
        tensor._stoker_storage = self
        self.tensors.append((weakref.ref(tensor), table.is_view or bool(self.tensors)))
        return tensor  # type: ignore[no-any-return]

    def open_fetch(self) -> Fetch | None:
        """The fetch for which it still records."""
        fetch = current.fetch
        return fetch if fetch is not None and fetch.generation is self.generation and self.real is None else None

    def compute(self, operation: str) -> Tensor:
        with self.fetch.lock:
            fetch = self.open_fetch()
            if fetch is not None and fetch.collating:
                # A `collate_fn` that reads one sample will read them all, and together they can use several threads.
                fetch.compute_tensors()
            elif fetch is not None:
                fetch.leave(self.origin, "{} on a tensor", operation)
            if self.real is None:
                _allocate([self])
        assert self.real is not None
        return self.real

    def make_real(self, operation: str) -> None:
        with self.fetch.lock:
            self.compute(operation)
            self._become_real()

    @staticmethod
    def compute_all(storages: "Sequence[LazyStorage]") -> None:
        _allocate([storage for storage in storages if storage.real is None])
        for storage in storages:
            storage._become_real()

    def _become_real(self) -> None:
        """Each tensor stays listed until it is done, in case this is interrupted."""
        assert self.real is not None
        while self.tensors:
            reference, is_view = self.tensors[-1]
            tensor: Any = reference()
            if hasattr(tensor, "_stoker_storage"):
                with self._as_when_recorded():
                    torch._C._swap_tensor_impl(tensor, self.real[...] if is_view else self.real.detach())
                tensor.__class__ = tensor._stoker_kind
                del tensor._stoker_storage
            self.tensors.pop()

    def new_output(self) -> Tensor:
        with self._as_when_recorded():
            strides = self.table.strides(*self.extent)
            return torch.empty_strided(self.shape(), strides, dtype=self.table.dtype, device="cpu")

    def _as_when_recorded(self) -> AbstractContextManager[Any]:
        same = self.inference == torch.is_inference_mode_enabled()
        return nullcontext() if same else torch._C._InferenceMode(self.inference)


class LazyView(LazyStorage):
    """A slice of another's rows and columns. Steps that make a new tensor read only its own recipe. Its memory is
    the base's, so no step in place is recorded on either."""

    __slots__ = ("base", "index")
    base: LazyStorage

    def __init__(self, base: LazyStorage, recipe: Recipe, top: int, left: int) -> None:
        (width, height), (full_width, full_height) = recipe.size, base.extent
        self.base, self.index = base, (..., slice(top, top + height), slice(left, left + width))
        table = base.table.sliced(fewer_rows=height < full_height, fewer_columns=width < full_width)
        super().__init__(recipe, table, (), (base.replay, operator.getitem, (self.index,)), base.origin, base.fetch)
        self.extent, self.is_shared, base.is_shared = base.extent, True, True

    @property
    def real(self) -> Tensor | None:
        if self.base.real is None:
            return None
        with self._as_when_recorded(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return self.base.real[self.index]

    @real.setter
    def real(self, _: Tensor | None) -> None:
        pass


def _allocate(storages: Sequence[LazyStorage]) -> None:
    storages = list(dict.fromkeys(storage.base or storage for storage in storages))
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        outputs = [storage.new_output() for storage in storages]
    spans = [(output.data_ptr(), output.nbytes) for output in outputs]
    write(storages, spans, outputs.__getitem__, keep_layout=True)
    for storage, output in zip(storages, outputs, strict=True):
        if storage.real is None:
            storage.real = output
            del storage.recipe, storage.replay


def write(
    storages: Sequence[LazyStorage],
    spans: Sequence[tuple[int, int]],
    output: Callable[[int], Tensor],
    *,
    keep_layout: bool,
) -> None:
    """Computes each storage at its address and length, which `output` also gives as a tensor."""
    fetch = current.fetch
    jobs = [
        (it.recipe, (it.table.cast if keep_layout else it.table.planar_cast, *it.patches), *span)
        for it, span in zip(storages, spans, strict=True)
    ]
    start = clock()
    try:
        outcomes = (fetch.engine() if fetch else engine()).write(jobs, bool(fetch and fetch.spare_time))
    except BaseException as error:
        contain(error)
        outcomes = [None] * len(jobs)
    native, seconds = [], (clock() - start) / max(len(jobs), 1)
    for index, (storage, cached) in enumerate(zip(storages, outcomes, strict=True)):
        if cached is None:
            _overwrite(output(index), play(storage.replay))
            if fetch is not None:
                fetch.leave(storage.origin, "decoding a damaged JPEG")
        else:
            storage.origin.cached |= cached
            storage.origin.seconds += seconds
            native.append(index)
    if fetch is not None and native:
        fetch.computed = True
    unchecked = [index for index in native if not _check(storages[index], output, index)]
    if unchecked and (verifier := storages[0].origin.verifier) is not None and verifier.differs:
        for index in unchecked:
            _check(storages[index], output, index)


def _check(storage: LazyStorage, output: Callable[[int], Tensor], index: int) -> bool:
    """Compares its output with stock's and corrects it, if that is due. Says whether it was."""
    verifier = storage.origin.verifier
    if verifier is None or not verifier.may_want(storage.origin):
        return False
    actual, earlier_checks = output(index), storage.origin.checks

    def matches(stock: Tensor) -> bool:
        form = (actual.dtype, actual.shape, storage.table.strides(*storage.extent))
        return (stock.dtype, stock.shape, stock.stride()) == form and bytes_of(stock) == bytes_of(actual)

    expected = correction(storage.origin, storage.replay, matches, "tensor")
    if expected is not None:
        _overwrite(actual, expected)
    return expected is not None or storage.origin.checks > earlier_checks


def _overwrite(output: Tensor, values: Tensor) -> None:
    with torch._C._InferenceMode(output.is_inference()):
        output.copy_(values)


def open_storage(tensor: Any) -> LazyStorage | None:
    storage: LazyStorage | None = getattr(tensor, "_stoker_storage", None) if isinstance(tensor, Tensor) else None
    return storage if storage is not None and storage.open_fetch() else None
