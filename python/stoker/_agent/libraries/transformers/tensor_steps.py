"""Saves Python's time in the torchvision back end, whose every step torchvision's operators would record anyway."""

import functools
import sys
from typing import Any

from ...lazy.fetch import current
from ...lazy.storage import open_storage
from ...lazy.tensor_steps import record_call
from ...patching import Function, Originals
from ..declaration import Binding, hook
from .own_code import BACKENDS, with_globals

TENSORS = "Hugging Face's processors"
_STEPS = ("center_crop", "normalize", "pad", "rescale", "rescale_and_normalize", "resize")
_PARTS = ("normalize", "rescale", "_fuse_mean_std_and_rescale_factor")


def _hook_normalization(stock: Function) -> Function:
    """The cast, the scale and the normalization become one step, with one table."""
    module = sys.modules[BACKENDS]
    backend = module.TorchvisionBackend
    parts = [vars(backend).get(name) for name in _PARTS]
    own = Originals("transformers", backend, "normalize", "rescale")
    theirs = Originals("torchvision", module, "tvF.normalize")

    @functools.cache
    def bare() -> Any:
        return object.__new__(backend)

    def on_any_processor(*arguments: Any) -> Any:
        return stock(bare(), *arguments)

    def rescale_and_normalize(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 6 and not keywords and open_storage(arguments[0]) and arguments[3] is True:
            is_plain = [getattr(type(self), name, None) for name in _PARTS] == parts
            if is_plain and vars(self).keys().isdisjoint(_PARTS) and own.are_intact() and theirs.are_intact():
                result = record_call(on_any_processor, arguments, {})
                if result is not None:
                    return result
        return stock(self, *arguments, **keywords)

    return rescale_and_normalize


def _each_alone(images: list[Any], *, disable_grouping: Any) -> tuple[dict[int, Any], None]:
    return dict(enumerate(images)), None


def _hook_steps(stock: Function) -> Function:
    """The back end's own steps take an image with or without an axis for the batch. Adding and removing that, twice,
    would take as long as recording the steps."""
    module = sys.modules[BACKENDS]
    backend = module.TorchvisionBackend
    ungrouped = with_globals(stock, group_images_by_shape=_each_alone, reorder_images=lambda it, _: [*it.values()])
    helpers = ("group_images_by_shape", "reorder_images")
    own = Originals("transformers", module, *helpers, *(f"TorchvisionBackend.{name}" for name in _STEPS))
    theirs = Originals("torchvision", module, "tvF.crop", "tvF.normalize", "tvF.pad", "tvF.resize")

    def _preprocess(self: Any, *arguments: Any, **keywords: Any) -> Any:
        images = arguments[0] if arguments and type(arguments[0]) is list else ()
        is_plain = keywords.get("return_tensors") == "pt" and images and all(map(_is_one_image, images))
        is_plain = is_plain and all(getattr(type(self), name) is getattr(backend, name) for name in _STEPS)
        is_plain = is_plain and vars(self).keys().isdisjoint(_STEPS) and own.are_intact() and theirs.are_intact()
        return (ungrouped if is_plain and current.fetch and current.fetch.variant(TENSORS) else stock)(
            self, *arguments, **keywords
        )

    return _preprocess


def _is_one_image(image: Any) -> bool:
    return (storage := open_storage(image)) is not None and storage.table.leading == (3,)


BINDINGS: list[Binding] = [
    hook(BACKENDS, "TorchvisionBackend._preprocess", _hook_steps),
    hook(BACKENDS, "TorchvisionBackend.rescale_and_normalize", _hook_normalization),
]
