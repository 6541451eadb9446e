"""Hooks where torchvision turns an image into a tensor, the steps that follow, and collation."""

import contextlib
import sys
from typing import Any

import torch
from PIL import Image

from ...lazy.class_tests import why_tensors_are_plain
from ...lazy.fetch import Fetch, current, within
from ...lazy.guards import computing_first
from ...lazy.image import RecordedCore, adopt, image_of
from ...lazy.lookup_table import SIDE, LookupTable
from ...lazy.replay import modes_are_active
from ...lazy.stacking import stack
from ...lazy.storage import RECORDED_KINDS, LazyStorage, open_storage
from ...lazy.tensor import RecordedTensor, make_real, stand_in
from ...lazy.tensor_steps import record_call, record_patch
from ...patching import Function, replace, wrap
from ..pillow.core import recorded_core
from .gaussian_blur import hook_blur


def install(module: Any) -> None:
    replace(module, "normalize", _hook_pointwise)
    replace(module, "convert_image_dtype", _hook_pointwise)
    replace(module, "erase", _hook_erase)
    collators = torch.utils.data._utils.collate.default_collate_fn_map
    collators[torch.Tensor] = _hook_collate(collators[torch.Tensor])
    # Scripts import this one by name, so its guard stays up.
    for owner in (torch, torch.utils.dlpack):
        replace(owner, "to_dlpack", computing_first)


def install_conversions(module: Any) -> None:
    replace(module, "to_tensor", _hook_to_tensor)
    replace(module, "pil_to_tensor", _hook_to_tensor)
    parts = module.F_t._get_gaussian_kernel2d, module.F_t.gaussian_blur
    replace(module, "gaussian_blur", lambda stock: hook_blur(stock, *parts))


def install_tv_tensors(module: Any) -> None:
    kind, stock = module.Image, module.Image.__new__

    class RecordedImage(RecordedTensor, kind):  # type: ignore[misc, valid-type]
        _stoker_kind = kind

        @classmethod
        def wrap(cls, tensor: Any, like: Any, **keywords: Any) -> Any:
            return tensor.as_subclass(kind)

    def construct(cls: type, data: Any, **keywords: Any) -> Any:
        if cls is kind and not keywords:
            if isinstance(data, Image.Image) and recorded_core(data):
                data = sys.modules["torchvision.transforms.functional"].pil_to_tensor(data)
            if open_storage(data):
                return data.as_subclass(kind)
        return stock(getattr(cls, "_stoker_kind", cls), data, **keywords)

    stand_in(RecordedImage)
    kind.__new__ = staticmethod(wrap(stock, construct))


def install_v2(module: Any) -> None:
    registry = module._utils._KERNEL_REGISTRY
    hooks = {module.normalize: _hook_pointwise, module.to_dtype: _hook_pointwise, module.erase: _hook_erase}
    for functional, make_hook in hooks.items():
        for kind in RECORDED_KINDS:
            kernel = registry[functional][kind]
            registry[functional][kind] = wrap(kernel, make_hook(kernel))
    blurs, parts = registry[module.gaussian_blur], (module._misc._get_gaussian_kernel2d, module.gaussian_blur_image)
    blurs[Image.Image] = wrap(blurs[Image.Image], hook_blur(blurs[Image.Image], *parts))


def _hook_to_tensor(stock: Function) -> Function:
    tables: dict[tuple[str, torch.dtype], LookupTable | None] = {}

    def table_for(core: RecordedCore) -> LookupTable | None:
        key = (core.mode, torch.get_default_dtype())
        if key not in tables:
            values = bytes(value for value in range(256) for _ in range(core.bands))
            tensor = within(None, lambda: stock(Image.frombytes(core.mode, (SIDE, SIDE), values)))
            tables[key] = LookupTable.of(tensor, core.bands)
        return tables[key]

    def hook(pic: Any) -> Any:
        core = _core_for_tensor(pic, current.fetch) if isinstance(pic, Image.Image) and current.fetch else None
        table = None if core is None else table_for(core)
        if core is None or table is None or current.fetch is None or (pending := core.pending()) is None:
            return stock(pic)
        replay = ((pending[1], image_of, ()), stock, ())
        return LazyStorage(pending[0], table, (), replay, core.origin, current.fetch).tensor(torch.Tensor)

    return hook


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
    return adopt(image.im, fetch) if type(image) is Image.Image and type(image._im) is _CORE else None


_CORE = type(Image.new("L", (1, 1)).im)


def _hook_pointwise(stock: Function) -> Function:
    def hook(*arguments: Any, **keywords: Any) -> Any:
        if arguments and hasattr(arguments[0], "_stoker_storage"):
            result = record_call(stock, arguments, keywords)
            if result is not None:
                return result
        return stock(*arguments, **keywords)

    return hook


def _hook_erase(stock: Function) -> Function:
    def record_erase(tensor: Any, i: Any, j: Any, h: Any, w: Any, v: Any, inplace: Any = False) -> Any:
        return record_patch(tensor, stock, (i, j, h, w), v, inplace) if type(inplace) is bool else None

    def hook(*arguments: Any, **keywords: Any) -> Any:
        result = None
        if arguments and hasattr(arguments[0], "_stoker_storage"):
            with contextlib.suppress(TypeError):
                result = record_erase(*arguments, **keywords)
        return stock(*arguments, **keywords) if result is None else result

    return hook


def _hook_collate(stock: Function) -> Function:
    def hook(batch: Any, **keywords: Any) -> Any:
        fetch = current.fetch
        if fetch is not None and fetch.tensors:
            result = stack(batch)
            if result is not None:
                return result
            make_real(list(batch), "default_collate")
        return stock(batch, **keywords)

    return wrap(stock, hook)
