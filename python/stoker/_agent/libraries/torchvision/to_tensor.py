"""Where torchvision turns a Pillow image or an array into a tensor."""

import sys
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.compiler import is_compiling

from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, current, within
from ...lazy.image import CORE, RecordedCore, adopt, image_of
from ...lazy.lookup_table import SIDE, LookupTable
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage, open_storage
from ...lazy.tensor import Recorded, stand_in
from ...lazy.tensor_steps import record_call
from ...patching import Function, wrap
from ..declaration import Binding, Operator, calls, declare, hook
from ..pillow.core import recorded_core
from .bindings import V1, V2


def _install_tv_tensors(module: Any, _: str) -> None:
    for kind, dimensions in ((module.Image, 3), (module.Mask, 2), (module.Video, 4)):
        _stand_in_for(kind, dimensions)


def _stand_in_for(kind: Any, dimensions: int) -> None:
    """Its constructor leaves a tensor with at least so many `dimensions` as it is."""
    stock = kind.__new__

    class RecordedKind(Recorded, kind):  # type: ignore[misc]
        _stoker_kind = kind

        @classmethod
        def wrap(cls, tensor: Any, like: Any, **keywords: Any) -> Any:
            return tensor.as_subclass(kind)

    def construct(cls: type, data: Any, **keywords: Any) -> Any:
        dtype = keywords.get("dtype")
        if cls is kind and not is_compiling() and current.fetch and keywords.keys() <= {"dtype"}:
            if isinstance(data, Image.Image) and dimensions <= 3:
                data = sys.modules[V1].pil_to_tensor(data)
            if open_storage(data) and data.ndim >= dimensions and (dtype is None or type(dtype) is torch.dtype):
                return (data if dtype is None else data.to(dtype)).as_subclass(kind)
        return stock(getattr(cls, "_stoker_kind", cls), data, **keywords)

    stand_in(RecordedKind)
    kind.__new__ = staticmethod(wrap(stock, construct))


def _hook_arrays(stock: Function) -> Function:
    """`to_tensor` of NumPy's bytes is a copy into planes, and then a pointwise step."""

    def convert(planes: torch.Tensor) -> Any:
        return stock(planes.permute(1, 2, 0).numpy())

    def recording(pic: Any) -> Any:
        if current.fetch is not None and type(pic) is np.ndarray and pic.dtype == np.uint8 and pic.ndim == 3:
            # torch refuses negative strides, and warns of an array that it can't write.
            is_plain = pic.flags.writeable and min(pic.strides) > 0
            if is_plain and (tensor := record_call(convert, [torch.from_numpy(pic).permute(2, 0, 1)], {})) is not None:
                return tensor
        return stock(pic)

    return recording


def _hook_to_tensor(stock: Function) -> Function:
    tables: dict[tuple[str, torch.dtype], LookupTable | None] = {}

    def table_for(core: RecordedCore) -> LookupTable | None:
        key = (core.mode, torch.get_default_dtype())
        if key not in tables:
            values = bytes(value for value in range(256) for _ in range(core.bands))
            tensor = within(None, lambda: stock(Image.frombytes(core.mode, (SIDE, SIDE), values)))
            tables[key] = LookupTable.of(tensor, core.bands)
        return tables[key]

    def recording(pic: Any) -> Any:
        core = core_for_tensor(pic, current.fetch) if current.fetch and isinstance(pic, Image.Image) else None
        table = None if core is None else table_for(core)
        if core is None or table is None or current.fetch is None or (pending := core.pending()) is None:
            return stock(pic)
        replay = ((pending[1], image_of, ()), stock, ())
        return LazyStorage(pending[0], table, (), replay, core.origin, current.fetch).tensor(torch.Tensor)

    return recording


def core_for_tensor(image: Any, fetch: Fetch) -> RecordedCore | None:
    core = recorded_core(image, any_mode=True)
    # With a side of 1, torch is free to choose other strides than the table's.
    if (
        image.mode not in ("L", "RGB", "P")
        or min(image.size) < 2
        or modes_are_active()
        or not fetch.variant("to tensor")
    ):
        return None
    if (reason := why_tensors_are_plain(fetch)) is not None:
        if core is not None:
            core.compute(f"tensor steps, because {reason}")
        return None
    if core is not None and core.is_open():
        return core
    # Loading is the stock call's to do, since it may raise.
    return adopt(image.im, fetch) if type(image) is Image.Image and type(image._im) is CORE else None


def _probe(image: Any) -> list[Any]:
    functions = (V1, "to_tensor"), (V1, "pil_to_tensor"), (V2, "to_image")
    return [tensor for module, name in functions for tensor in calls(module, name, ())(image)]


declare(
    Operator(
        "to tensor",
        takes="tensor",
        covers="`ToTensor`, also of an array; `PILToTensor`; `ToImage`; `tv_tensors.Image`, `Mask` and `Video`",
        refuses="A side of one pixel",
        native=["cast"],
        bindings=[
            hook(V1, "to_tensor", lambda stock: _hook_to_tensor(_hook_arrays(stock))),
            hook(V1, "pil_to_tensor", _hook_to_tensor),
            Binding("torchvision.tv_tensors", _install_tv_tensors),
        ],
        probe=_probe,
    )
)
