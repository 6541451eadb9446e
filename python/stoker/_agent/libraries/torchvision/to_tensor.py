"""Where torchvision turns a Pillow image into a tensor."""

import sys
from typing import Any

import torch
from PIL import Image

from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, current, within
from ...lazy.image import CORE, RecordedCore, adopt, image_of
from ...lazy.lookup_table import SIDE, LookupTable
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage, open_storage
from ...lazy.tensor import RecordedTensor, stand_in
from ...patching import Function, wrap
from ..declaration import Binding, Operator, calls, declare, hook
from ..pillow.core import recorded_core
from .bindings import V1, V2


def _install_tv_tensors(module: Any, _: str) -> None:
    kind, stock = module.Image, module.Image.__new__

    class RecordedImage(RecordedTensor, kind):  # type: ignore[misc, valid-type]
        _stoker_kind = kind

        @classmethod
        def wrap(cls, tensor: Any, like: Any, **keywords: Any) -> Any:
            return tensor.as_subclass(kind)

    def construct(cls: type, data: Any, **keywords: Any) -> Any:
        if cls is kind and not keywords:
            if isinstance(data, Image.Image) and recorded_core(data):
                data = sys.modules[V1].pil_to_tensor(data)
            if open_storage(data):
                return data.as_subclass(kind)
        return stock(getattr(cls, "_stoker_kind", cls), data, **keywords)

    stand_in(RecordedImage)
    kind.__new__ = staticmethod(wrap(stock, construct))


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
        core = _core_for_tensor(pic, current.fetch) if isinstance(pic, Image.Image) and current.fetch else None
        table = None if core is None else table_for(core)
        if core is None or table is None or current.fetch is None or (pending := core.pending()) is None:
            return stock(pic)
        replay = ((pending[1], image_of, ()), stock, ())
        return LazyStorage(pending[0], table, (), replay, core.origin, current.fetch).tensor(torch.Tensor)

    return recording


def _core_for_tensor(image: Any, fetch: Fetch) -> RecordedCore | None:
    core = recorded_core(image)
    # With a side of 1, torch is free to choose other strides than the table's.
    if image.mode not in ("L", "RGB") or min(image.size) < 2 or modes_are_active() or not fetch.variant("to tensor"):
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
        covers="`ToTensor`, `PILToTensor`, `ToImage`",
        refuses="A side of one pixel",
        native=["cast"],
        bindings=[
            hook(V1, "to_tensor", _hook_to_tensor),
            hook(V1, "pil_to_tensor", _hook_to_tensor),
            Binding("torchvision.tv_tensors", _install_tv_tensors),
        ],
        probe=_probe,
    )
)
