"""Remembers each run of MONAI's deterministic transforms that a `Compose` makes before its first random one."""

import functools
import importlib
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ...lazy.fetch import Fetch
from ...patching import Function
from ...pure import sources
from ...pure.calls import Call, Step
from ...pure.describing import Arguments
from ...pure.library import Library, Refused
from ...pure.memory import leaves
from ..pure_call import PureCall, bound, declare_pure, pure_hook

_MODULE = "monai.transforms.compose"
# Each also in its form for dictionaries.
_TRANSFORMS = (
    *(
        "LoadImage",
        "EnsureChannelFirst",
        "EnsureType",
        "CastToType",
        "ToTensor",
        "SqueezeDim",
        "Orientation",
        "Spacing",
    ),
    *("Resize", "Flip", "Rotate90", "CropForeground", "SpatialCrop", "CenterSpatialCrop", "SpatialPad", "BorderPad"),
    *("DivisiblePad", "ResizeWithPadOrCrop", "ScaleIntensity", "ScaleIntensityRange", "ScaleIntensityRangePercentiles"),
    *("NormalizeIntensity", "ThresholdIntensity", "GaussianSmooth", "AsDiscrete", "MapLabelValue", "FgBgToIndices"),
    *("ConvertToMultiChannelBasedOnBratsClasses", "ConcatItems", "DeleteItems", "SelectItems"),
)
# Each of these holds a whole image, and names no other file.
_SUFFIXES = (".nii", ".nii.gz", ".npy", ".npz")


def _state(value: Any) -> dict[str, Any]:
    # A reader notes the last files that it read, and the setting for tracing is each thread's own.
    state = {name: it for name, it in vars(value).items() if name not in ("filenames", "_tracing")}
    if hasattr(type(value), "tracing"):
        state["tracing"] = value.tracing
    return state


def _spacings(data: Any) -> list[Any]:
    """A spatial transform writes the new spacing into the array that its input and its result share."""
    notes = [vars(it).get("_meta", {}) for it in leaves(data) if type(it).__name__ == "MetaTensor"]
    return [array for each in notes if type(array := each.get("pixdim")) is np.ndarray]


MONAI = Library(
    ("monai.transforms", "monai.data", "monai.utils", "monai.networks", "monai.config", "nibabel"),
    uses=(
        "scipy",
        "skimage",
        "PIL",
        "cupy",
        "cucim",
        "itk",
        "pydicom",
        "nrrd",
        "tqdm",
        "einops",
        "indexed_gzip",
        "pyzstd",
    ),
    binaries=r"/monai/_C[^/]*$",
    results=("MetaTensor",),
    state=_state,
    writes_to=_spacings,
)
# Whether each transform that has been met may join a run. Its state is described again for each key.
_is_known: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()


def _may_join(transform: Any) -> bool:
    kind = type(transform)
    if not MONAI.owns(kind.__module__) or not {kind.__name__, kind.__name__.removesuffix("d")} & {*_TRANSFORMS}:
        return False
    if transform not in _is_known:
        try:
            _is_known[transform] = bool(Arguments(MONAI).digest(transform))
        except Refused:
            _is_known[transform] = False
    return _is_known[transform]


def _runs(transforms: Any, start: int, end: int) -> list[range]:
    runs: list[range] = []
    for at in range(start, end):
        if isinstance(transforms[at], sys.modules["monai.transforms.traits"].RandomizableTrait):
            break
        if _may_join(transforms[at]):
            runs.append(range(runs.pop().start if runs and runs[-1].stop == at else at, at + 1))
    return runs


def _files_read(transform: Any, data: Any) -> list[Any] | None:
    name = type(transform).__name__
    if name not in ("LoadImage", "LoadImaged"):
        return []
    if (type(data) is dict) != (name == "LoadImaged"):
        return None
    given = [data.get(key) for key in transform.keys] if name == "LoadImaged" else [data]
    paths = [sources.path_of(it) for each in given for it in (each if type(each) in (list, tuple) else [each])]
    if not all(path and path.endswith(_SUFFIXES) and not path.startswith("~") for path in paths):
        return None
    # It maps a file that is not compressed, and its result may then be that mapping.
    is_mapped = getattr(transform, "_loader", transform).dtype is None and any(
        it and it.endswith(".nii") for it in paths
    )
    return None if is_mapped else [sources.file_at(path) for path in paths if path]


def _plan(
    data: Any,
    transforms: Any,
    map_items: Any = True,
    unpack_items: Any = False,
    start: Any = 0,
    end: Any = None,
    lazy: Any = False,
    overrides: Any = None,
    threading: Any = False,
    log_stats: Any = False,
) -> tuple[Any, Any, range, list[range], dict[str, Any]] | None:
    """The data, the transforms, the places of those to run and of the runs among them, and the other arguments."""
    if type(transforms) not in (list, tuple) or lazy is not False or overrides or threading or log_stats:
        return None
    end = len(transforms) if end is None else end
    if not 0 <= start < end <= len(transforms) or not (runs := _runs(transforms, start, end)):
        return None
    return data, transforms, range(start, end), runs, {"map_items": map_items, "unpack_items": unpack_items}


def _hook(call: Call, stock: Function) -> Function:
    def remembered(fetch: Fetch, data: Any, transforms: Any, run: range, options: dict[str, Any]) -> tuple[Any, int]:
        """The result of all or the first of the run's transforms, and the place of the next."""
        steps, files = [], []
        variables = [item for item in os.environ.items() if item[0].startswith("MONAI_")]
        for at in run:
            if (read := bound(_files_read, (transforms[at], data), {})) is None:
                break
            files += read
            apply = functools.partial(stock, transforms=transforms, start=at, end=at + 1, **options)
            steps.append(Step((transforms[at], options, variables), apply))
        if not steps:
            return stock(data, transforms, start=run.start, end=run.start + 1, **options), run.start + 1
        place = id(transforms), run.start
        return call.remembered(fetch, place, (files, data), steps, data), run.start + len(steps)

    def hook(*arguments: Any, **keywords: Any) -> Any:
        fetch = call.fetch()
        if fetch is None or (plan := bound(_plan, arguments, keywords)) is None:
            return stock(*arguments, **keywords)
        data, transforms, whole, runs, options = plan
        done = whole.start
        for run in runs:
            data = stock(data, transforms, start=done, end=run.start, **options)
            done = run.start
            # The items of a list may be many, and each may name a file.
            while done < run.stop and not isinstance(data, list | tuple):
                data, done = remembered(fetch, data, transforms, range(done, run.stop), options)
        return stock(data, transforms, start=done, end=whole.stop, **options)

    return hook


def _probe(folder: str) -> Callable[[], Any]:
    importlib.import_module("nibabel")
    from ..nibabel.read import volume_file

    steps, path = sys.modules["monai.transforms"], volume_file(folder)
    chain = [steps.LoadImaged("x"), steps.EnsureChannelFirstd("x"), steps.ScaleIntensityRanged("x", 0, 150, 0.0, 1.0)]
    chain += [steps.CropForegroundd("x", "x"), steps.Orientationd("x", "RAS"), steps.Spacingd("x", (1.5, 1.5, 2.0))]
    compose = steps.Compose(chain)
    return lambda: compose({"x": path, "y": 3})


declare_pure(
    PureCall(
        "MONAI's transforms",
        covers="In a `Compose`, before its first random transform, for arrays or dictionaries: "
        + ", ".join(f"`{name}`" for name in _TRANSFORMS),
        refuses="Lazy resampling, subclasses, your functions as arguments; loading other than NIfTI and NumPy files",
        bindings=[pure_hook(MONAI, _MODULE, "execute_compose", _hook)],
        probe=_probe,
    )
)
