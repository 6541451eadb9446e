"""Hooks v2's flips and resizes of image tensors. A plain crop is a view, so it is left to torch."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from PIL import Image
from torch import Tensor

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import BAD_ARGUMENTS
from ...lazy.lookup_table import SIDE
from ...lazy.replay import modes_are_active
from ...lazy.storage import RECORDED_KINDS, LazyStorage, open_storage
from ...lazy.tensor_steps import as_kind
from ...patching import Function, wrap

_FLIPS = {"horizontal_flip": Image.Transpose.FLIP_LEFT_RIGHT, "vertical_flip": Image.Transpose.FLIP_TOP_BOTTOM}


def install(module: Any) -> None:
    registry = module._utils._KERNEL_REGISTRY
    for kind in RECORDED_KINDS:
        resizes = _Resizes(module._geometry, registry[module.resized_crop][kind])
        recorders = {name: _flip(registry[getattr(module, name)][kind], method) for name, method in _FLIPS.items()}
        recorders.update(resize=resizes.resize, resized_crop=resizes.resized_crop)
        for name, record in recorders.items():
            kernels = registry[getattr(module, name)]
            kernels[kind] = wrap(kernels[kind], _hook(kernels[kind], record))


def _hook(stock: Function, record: Function) -> Function:
    def hook(image: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch = current.fetch
        if fetch and open_storage(image) and not modes_are_active() and fetch.variant("tensor geometry"):
            with fetch.lock, suppress(*BAD_ARGUMENTS):
                storage = open_storage(image)
                if (
                    storage
                    and not storage.patches
                    and (result := record(image, storage, *arguments, **keywords)) is not None
                ):
                    return result
        return stock(image, *arguments, **keywords)

    return hook


def _record(
    image: Any, storage: LazyStorage, recipe: Recipe | None, key: Any, trial: Function, stock: Callable[[Any], Any]
) -> Tensor | None:
    """`trial` gives a table the class and strides that `stock` gives the image. `key` stands for it."""

    def lay_out(table: Tensor) -> Any:
        result = trial(table)
        result.as_subclass(Tensor).copy_(table)
        return result

    kind = image._stoker_kind
    step = recipe and min(recipe.size) > 1 and storage.table.after(key, kind, lay_out)
    if not recipe or not step or step.same_memory or step.kind not in RECORDED_KINDS or current.fetch is None:
        return None
    storage.note_step("tensor geometry")
    replay = (storage.replay, as_kind, (kind, stock))
    return LazyStorage(recipe, step.table, (), replay, storage.origin, current.fetch).tensor(step.kind)


def _flip(stock: Function, method: int) -> Function:
    return lambda image, storage: _record(image, storage, storage.recipe.transpose(method), stock, stock, stock)


class _Resizes:
    """Only bilinear ones. A bicubic weight can round either way, by how torch was compiled."""

    def __init__(self, geometry: Any, stock: Function) -> None:
        self.geometry, self.stock = geometry, stock

    def resize(
        self,
        image: Any,
        storage: LazyStorage,
        size: Any,
        interpolation: Any = 2,
        max_size: Any = None,
        antialias: Any = True,
    ) -> Tensor | None:
        width, height = storage.recipe.size
        size = self.geometry._compute_resized_output_size((height, width), size=size, max_size=max_size)
        return self.resized_crop(image, storage, 0, 0, height, width, size, interpolation, antialias)

    def resized_crop(
        self,
        image: Any,
        storage: LazyStorage,
        top: Any,
        left: Any,
        height: Any,
        width: Any,
        size: Any,
        interpolation: Any = 2,
        antialias: Any = True,
    ) -> Tensor | None:
        (full_width, full_height), (new_height, new_width) = storage.recipe.size, size
        is_bilinear = self.geometry._check_interpolation(interpolation).value == "bilinear" and antialias is True
        numbers = (top, left, height, width, new_height, new_width)
        if not is_bilinear or any(type(it) is not int for it in numbers) or not storage.table.is_identity:
            return None
        is_inside = 0 <= top < top + height - 1 < full_height and 0 <= left < left + width - 1 < full_width
        if not is_inside or (new_height, new_width) == (height, width):
            return None
        cropped = storage.recipe.crop((left, top, left + width, top + height))
        # torch keeps channels last only where the crop is of whole rows.
        stock, columns = self.stock, SIDE if width == full_width else SIDE - 1
        return _record(
            image,
            storage,
            cropped and cropped.resize_as_torch((new_width, new_height)),
            (stock, columns),
            lambda table: stock(table, 0, 0, SIDE - 1, columns, [SIDE, SIDE]),
            lambda real: stock(real, top, left, height, width, [new_height, new_width]),
        )
