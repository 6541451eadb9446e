"""Remembers the arrays that come out of a compressed `.npz` file. Only the member that is read is hashed."""

import io
import os
import struct
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from ...patching import Function
from ...pure import sources
from ...pure.calls import Call, Step, place_of_caller
from ...pure.library import Library
from ...pure.readers import is_plain
from ..pure_call import PureCall, bound, declare_pure, pure_hook

NUMPY = Library(("numpy.lib", "zipfile"), binaries=r"/(libz|zlib)[.-][^/]*$", computes=False)
# A member's own header, up to the lengths of the two texts that follow it.
_HEADER = struct.Struct("<26xHH")
# A smaller member takes less time to inflate than to look up.
_LEAST_BYTES = 32 << 10


def _bind(archive: Any, key: Any) -> tuple[Any, Any] | None:
    if type(key) is not str or type(archive.zip) is not zipfile.ZipFile:
        return None
    members = archive.zip.NameToInfo
    file: Any = archive.zip.fp
    member = members.get(key) or members.get(f"{key}.npy")
    if member is None or member.compress_type == zipfile.ZIP_STORED or member.file_size < _LEAST_BYTES:
        return None
    if type(file) not in (io.BytesIO, io.BufferedReader) or file.closed:
        return None
    start = member.header_offset
    if type(file) is io.BytesIO:
        header = file.getvalue()[start : start + _HEADER.size]
    else:
        header = os.pread(file.fileno(), _HEADER.size, start) if type(file.raw) is io.FileIO else b""
    if len(header) < _HEADER.size:
        return None
    contents = sources.part_of(file, start, _HEADER.size + sum(_HEADER.unpack(header)) + member.compress_size)
    directory = member.orig_filename, member.compress_type, member.flag_bits, member.file_size, member.CRC
    settings = start, directory, archive.allow_pickle, getattr(archive, "max_header_size", None)
    return None if contents is None else (contents, settings)


def _hook(call: Call, stock: Function) -> Function:
    def hook(self: Any, key: Any) -> Any:
        fetch = call.fetch()
        if fetch is None or not is_plain(self, call) or (inputs := bound(_bind, (self, key), {})) is None:
            return stock(self, key)
        file = self.zip.fp
        step = Step(inputs[1], lambda _: (stock(self, key), file.tell()))
        array, position = call.remembered(fetch, place_of_caller(), inputs[0], [step])
        # Another thread may be reading another member.
        with self.zip._lock:
            file.seek(position)
        return array

    return hook


def _probe(folder: str) -> Callable[[], Any]:
    path, values = f"{folder}/arrays.npz", np.arange(60000).reshape(20, 30, 100) % 251
    np.savez_compressed(path, plain=values.astype("uint16"), columns=np.asfortranarray(values.astype(">f4")))

    def calls() -> Any:
        with np.load(path) as archive:
            return dict(archive)

    return calls


declare_pure(
    PureCall(
        "NumPy's npz",
        covers="The members of a compressed `.npz` file from `np.load`",
        refuses="Members under 32 KiB, structured arrays, arrays of objects",
        bindings=[pure_hook(NUMPY, "numpy.lib._npyio_impl", "NpzFile.__getitem__", _hook)],
        probe=_probe,
    )
)
