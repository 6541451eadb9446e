"""Remembers reads from HDF5's compressed data sets. Only the chunks that a read touches are hashed."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .... import _native
from ...._common import run
from ...._common.interruptions import let_signals_through
from ...patching import Function
from ...pure.calls import Call, Step, place_of_caller
from ...pure.library import Library, Refused
from ...pure.sources import Contents, version_of
from ..declaration import hook
from ..pure_call import PureCall, bound, declare_pure, pure_hook

H5PY = Library(("h5py",), binaries=r"/(libhdf5|libaec|libsz|libz[.-]|h5py/)[^/]*$", computes=False)
_MODULE = "h5py._hl.dataset"
_MOST_CHUNKS = 256
# So that random crops share an entry, a read is widened to the edges of its chunks, by at most this factor.
_MOST_WIDENING = 8
# Deflate, shuffle, Fletcher-32, SZIP and LZF, which come with h5py; and those of them that take time.
_FILTERS, _COMPRESSING = {1, 2, 3, 4, 32000}, {1, 4, 32000}
_MOST_FILES = 4096
_LAST_READ = "_stoker_last_read"
# HDF5 keeps chunks that it has inflated, so if a file changes while it is open, a read may give what is gone.
# These are the versions, as they were opened, of the files that changed during the run. Others need no note.
_opened_as: dict[Any, tuple[int, ...]] = {}


def _changed_in_run(status: os.stat_result) -> bool:
    return bool(status.st_ctime + 2 > run.settings["started"] / 1000)


def _descriptor_of(file: Any) -> int | None:
    """Of a `FileID`, if it is a plain file that is open only for reading."""
    h5py = sys.modules["h5py"]
    is_plain = file.get_intent() == h5py.h5f.ACC_RDONLY and file.get_access_plist().get_driver() == h5py.h5fd.SEC2
    return file.get_vfd_handle() if is_plain else None


def _note_opening(file: Any) -> None:
    if (descriptor := _descriptor_of(file)) is not None and _changed_in_run(status := os.fstat(descriptor)):
        if len(_opened_as) >= _MOST_FILES:
            _opened_as.clear()
        # Those who open one file share its number, and its chunks.
        if sys.modules["h5py"].h5f.get_obj_count(file, sys.modules["h5py"].h5f.OBJ_ALL) == 1:
            _opened_as[file.fileno] = version_of(status)


def _hook_opening(stock: Function) -> Function:
    def open_file(*arguments: Any, **keywords: Any) -> Any:
        file = stock(*arguments, **keywords)
        bound(_note_opening, (file,), {})
        return file

    return open_file


class _Layout(NamedTuple):
    descriptor: int
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    # All else that decides how its chunks are read.
    settings: Any
    # The file's name, and the data set's place in it.
    label: Any


# By the number of the file, which HDF5 never gives again, and the data set's place. `file[name]` makes a new object.
_layouts: dict[Any, _Layout | None] = {}


def _known_layout(dataset: Any) -> _Layout | None:
    status = sys.modules["h5py"].h5g.get_objinfo(dataset.id)
    key = status.fileno, status.objno
    if key not in _layouts:
        if len(_layouts) >= _MOST_FILES:
            _layouts.clear()
        _layouts[key] = _layout_of(dataset, status.objno)
    return _layouts[key]


def _layout_of(dataset: Any, place: Any) -> _Layout | None:
    chunk = dataset.chunks
    if chunk is None or dataset.dtype.kind not in "iuf" or dataset.dtype.metadata:
        return None
    properties = dataset.id.get_create_plist()
    filters = [properties.get_filter(at)[:3] for at in range(properties.get_nfilters())]
    numbers = {number for number, _, _ in filters}
    if not numbers <= _FILTERS or not numbers & _COMPRESSING:
        return None
    file = sys.modules["h5py"].h5i.get_file_id(dataset.id)
    descriptor = _descriptor_of(file)
    settings = dataset.shape, chunk, filters, dataset.id.get_type().encode()
    return None if descriptor is None else _Layout(descriptor, dataset.shape, chunk, settings, (file.name, place))


def _selection(index: Any, shape: tuple[int, ...]) -> list[int | slice] | None:
    """A number or a slice for each axis, within it and going forwards."""
    parts = list(index) if type(index) is tuple else [index]
    gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
    parts[gap : gap + 1] = [slice(None)] * (len(shape) - len(parts) + (gap < len(parts)))
    selection: list[int | slice] = []
    for part, length in zip(parts, shape, strict=False):
        if type(part) is slice and part.step != 0 and (chosen := range(length)[part]) and chosen.step > 0:
            selection.append(slice(chosen.start, chosen[-1] + 1, chosen.step))
        elif (type(part) is int or isinstance(part, np.integer)) and -length <= part < length:
            selection.append(int(part) % length)
        else:
            return None
    return selection if len(parts) == len(shape) and any(type(it) is slice for it in selection) else None


def _size(selection: Any) -> int:
    return math.prod(len(range(it.start, it.stop, it.step)) for it in selection if type(it) is slice)


def _digest(dataset: Any, layout: _Layout, corners: list[tuple[int, ...]]) -> bytes:
    status = os.fstat(layout.descriptor)
    if _changed_in_run(status) and _opened_as.get(dataset.id.fileno) != version_of(status):
        raise Refused("the file may have changed since it was opened")
    try:
        chunks = map(dataset.id.read_direct_chunk, corners)
        return _native.digest([_native.digest([str(skipped_filters), chunk]) for skipped_filters, chunk in chunks])
    except Exception as error:
        let_signals_through(error)
        raise Refused("a chunk was never written") from error


def _bind(dataset: Any, index: Any) -> tuple[Contents, Any, Any, Any] | None:
    """The chunks, the settings, the selection to remember, and the part of that which is wanted."""
    layout = _known_layout(dataset) if dataset._readonly else None
    if layout is None or (wanted := _selection(index, layout.shape)) is None:
        return None
    starts, wide, part = [], list[slice | int](), []
    for chosen, chunk, length in zip(wanted, layout.chunk, layout.shape, strict=True):
        first, stop = (chosen.start, chosen.stop) if isinstance(chosen, slice) else (chosen, chosen + 1)
        starts.append(range(first - first % chunk, stop, chunk))
        if isinstance(chosen, slice):
            wide.append(slice(starts[-1][0], min(starts[-1][-1] + chunk, length), 1))
            part.append(slice(first - starts[-1][0], stop - starts[-1][0], chosen.step))
        else:
            wide.append(chosen)
    if math.prod(map(len, starts)) > _MOST_CHUNKS:
        return None
    corners = list(itertools.product(*starts))
    is_widened = _size(wanted) < _size(wide) <= _size(wanted) * _MOST_WIDENING
    selection = tuple(wide if is_widened else wanted)
    last_corner, last_selection = dataset._cache_props.get(_LAST_READ, (None, None))
    dataset._cache_props[_LAST_READ] = corners[0], selection
    # HDF5 may still hold this chunk.
    if last_corner == corners[0] and last_selection != selection:
        return None
    contents = Contents(layout.label, functools.partial(_digest, dataset, layout, corners), is_on_disk=True)
    return contents, (*selection, layout.settings), selection, tuple(part) if is_widened else None


def _bind_if_open(dataset: Any, index: Any) -> Any:
    return _bind(dataset, index) if type(dataset) is sys.modules[_MODULE].Dataset and dataset.id.valid else None


def _hook_read(call: Call, stock: Function) -> Function:
    def read(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch = call.fetch()
        if fetch is None or len(arguments) != 1 or keywords or call.history(fetch, place := place_of_caller()).rests():
            return stock(self, *arguments, **keywords)
        if (inputs := bound(_bind_if_open, (self, *arguments), {})) is None:
            call.history(fetch, place).note_worth(pays=False)
            return stock(self, *arguments)
        contents, settings, selection, part = inputs
        values = call.remembered(fetch, place, contents, [Step(settings, lambda _: stock(self, selection))])
        return values if part is None else values[part].copy()

    return read


def _probe(folder: str) -> Callable[[], Any]:
    h5py, path = sys.modules["h5py"], f"{folder}/arrays.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.arange(24000).reshape(4, 60, 100), chunks=(1, 30, 50), compression="gzip")

    def calls() -> Any:
        with h5py.File(path) as file:
            return file["x"][1], file["x"][2, 10:50, ::2], file["x"][..., 3], file["x"][()]

    return calls


declare_pure(
    PureCall(
        "h5py",
        covers="Numbers and slices of a data set of numbers with gzip, LZF or SZIP, in a file that is open for reading",
        refuses=f"Lists and masks as indices, reads of over {_MOST_CHUNKS} chunks, plug-in filters, file objects, SWMR",
        bindings=[
            pure_hook(H5PY, _MODULE, "Dataset.__getitem__", _hook_read),
            hook("h5py._hl.files", "make_fid", _hook_opening),
        ],
        probe=_probe,
    )
)
