"""The memory behind recorded tensors, and computing it."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from ..._native import Recipe, Step
from ..report.timing import clock
from ..verify.verifier import Origin
from . import batch_memory
from .fetch import Fetch, contain, current, engine
from .frames import Recipes, split
from .guards import raise_guards
from .layout import Sizes
from .lookup_table import LookupTable, bytes_of
from .replay import Replay, correction, play

# Each class of tensor that can be recorded, and the class that stands in for it.
RECORDED_KINDS: dict[type, Any] = {}


class LazyStorage:
    """The memory that one or more recorded tensors share. Its recipe is used only under its fetch's lock."""

    __slots__ = (
        "__weakref__",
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
        recipe: Recipes,
        table: LookupTable,
        patches: tuple[Step, ...],
        replay: Replay,
        origin: Origin,
        fetch: Fetch,
    ) -> None:
        self.recipe, self.table, self.patches, self.replay, self.origin = recipe, table, patches, replay, origin
        self.fetch, self.generation = fetch, fetch.generation
        self.inference = torch.is_inference_mode_enabled()
        # Whether a view shows the same memory.
        self.is_shared = False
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

    def change(self, recipe: Recipes, table: LookupTable, patches: tuple[Step, ...], replay: Replay) -> None:
        """Takes a step in place."""
        self.recipe, self.table, self.patches, self.replay, self.planar = recipe, table, patches, replay, None

    def shape(self) -> Sizes:
        width, height = self.recipe.size
        return *self.table.leading, height, width

    def strides(self) -> Sizes:
        return self.table.strides(*self.recipe.size)

    def tensor(self, kind: type) -> Tensor:
        """A new tensor of this class over this memory."""
        table = self.table
        tensor: Any = Tensor._make_wrapper_subclass(
            RECORDED_KINDS[kind], self.shape(), self.strides(), dtype=table.dtype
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
        # What outlives `collate_fn` is nearly always in the batch. A dataset may keep any number, though.
        is_in_batch = self.fetch.has_batch and batch_memory.few_are_shared()
        with self._as_when_recorded():
            return batch_memory.empty(self.shape(), self.table.dtype, shared=is_in_batch, strides=self.strides())

    def _as_when_recorded(self) -> AbstractContextManager[Any]:
        same = self.inference == torch.is_inference_mode_enabled()
        return nullcontext() if same else torch._C._InferenceMode(self.inference)


class LazyView(LazyStorage):
    """A view of another, such as a slice. Steps that make a new tensor read only its own recipe. Its memory is
    the base's, so no step in place is recorded on either."""

    __slots__ = ("_offset", "_strides", "base")
    base: LazyStorage

    def __init__(
        self,
        viewed: LazyStorage,
        recipe: Recipes,
        table: LookupTable,
        patches: tuple[Step, ...],
        replay: Replay,
        strides: Sizes,
        offset: int,
    ) -> None:
        self.base, self._strides = viewed.base or viewed, strides
        self._offset: int = offset + (viewed._offset if isinstance(viewed, LazyView) else 0)
        super().__init__(recipe, table, patches, replay, viewed.origin, viewed.fetch)
        self.is_shared = viewed.is_shared = True

    def strides(self) -> Sizes:
        return self._strides

    @property
    def real(self) -> Tensor | None:
        if (whole := self.base.real) is None:
            return None
        with self._as_when_recorded(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return whole.as_strided(self.shape(), self._strides, whole.storage_offset() + self._offset)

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
    finish: Callable[[], None] | None = None,
) -> None:
    """Computes each storage at its address and length, which `output` also gives as a tensor. With `finish`, only the
    bytes of its recipe go there, and that makes the output of them."""
    fetch = current.fetch
    jobs: list[tuple[Recipe, tuple[Step, ...], int, int]] = []
    ends = []
    for storage, (address, length) in zip(storages, spans, strict=True):
        frames, steps = split(storage.recipe), () if finish else _last_steps(storage, keep_layout)
        length //= len(frames)
        jobs += [(recipe, steps, address + index * length, length) for index, recipe in enumerate(frames)]
        ends.append(len(jobs))
    start = clock()
    try:
        outcomes = (fetch.engine() if fetch else engine()).write(jobs, bool(fetch and fetch.spare_time))
        if finish is not None:
            finish()
    except BaseException as error:
        contain(error)
        # The note on the error stands for a remark.
        outcomes, fetch = [None] * len(jobs), None
    native, seconds = [], (clock() - start) / max(len(storages), 1)
    for index, storage in enumerate(storages):
        own = outcomes[ends[index - 1] if index else 0 : ends[index]]
        if None in own:
            _overwrite(output(index), play(storage.replay))
            if fetch is not None:
                is_warp = "IPP's scaling" in storage.origin.steps
                fetch.leave(
                    storage.origin, "a warp whose rounding is in doubt" if is_warp else "decoding a damaged JPEG"
                )
        else:
            storage.origin.cached |= True in own
            storage.origin.seconds += seconds
            native.append(index)
    if fetch is not None and native:
        fetch.computed = True
    unchecked = [index for index in native if not _check(storages[index], output, index)]
    if unchecked and (verifier := storages[0].origin.verifier) is not None and verifier.differs:
        for index in unchecked:
            _check(storages[index], output, index)


def _last_steps(storage: LazyStorage, keep_layout: bool) -> tuple[Step, ...]:
    ending = storage.table.ending(storage.recipe.channels)
    assert ending is not None
    if not keep_layout:
        return ending.planar + storage.patches
    assert ending.own is not None
    return ending.own + storage.patches + ending.last


def _check(storage: LazyStorage, output: Callable[[int], Tensor], index: int) -> bool:
    """Compares its output with stock's and corrects it, if that is due. Says whether it was."""
    verifier = storage.origin.verifier
    if verifier is None or not verifier.may_want(storage.origin):
        return False
    actual, earlier_checks = output(index), storage.origin.checks

    def matches(stock: Tensor) -> bool:
        form = (actual.dtype, actual.shape, storage.strides())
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
