"""Remembers the voxels of a compressed NIfTI or MGH file, before they are scaled, when they are smallest."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...pure import sources
from ...pure.library import Library
from ...pure.memory import leaves
from ..pure_call import PureCall, declare_pure, function

NIBABEL = Library(("nibabel", "gzip"), uses=("indexed_gzip", "pyzstd", "backports", "scipy"), computes=False)


def _bind(proxy: Any, slicer: Any) -> tuple[Any, Any] | None:
    path = sources.path_of(proxy.file_like)
    if type(proxy) is not sys.modules["nibabel.arrayproxy"].ArrayProxy or path is None:
        return None
    # A file that is open already may not be the one that its path leads to. One that is not compressed is mapped.
    if proxy._keep_file_open or "_opener" in vars(proxy) or not path.endswith((".gz", ".mgz", ".bz2", ".zst")):
        return None
    # `get_fdata` first reads an empty part, to learn its type.
    if any(type(it) is slice and type(it.stop) is int and not it.stop for it in leaves(slicer)):
        return None
    attributes = {name: value for name, value in vars(proxy).items() if name not in ("file_like", "_lock")}
    return sources.file_at(path), (slicer, attributes)


def volume_file(folder: str) -> str:
    nibabel, path = sys.modules["nibabel"], f"{folder}/volume.nii.gz"
    voxels = np.pad(np.arange(6000).reshape(10, 20, 30) % 199, 3).astype("int16")
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1.6, 1.2, 3, 1])), path)
    return path


def _probe(folder: str) -> Callable[[], Any]:
    nibabel, path = sys.modules["nibabel"], volume_file(folder)
    return lambda: (nibabel.load(path).get_fdata(), nibabel.load(path).dataobj[2:9, 5])


declare_pure(
    PureCall(
        "NiBabel",
        covers="`get_fdata` and `dataobj` of a compressed NIfTI or MGH file",
        refuses="`keep_file_open`",
        bindings=[function(NIBABEL, "nibabel.arrayproxy", "ArrayProxy._get_unscaled", _bind)],
        probe=_probe,
    )
)
