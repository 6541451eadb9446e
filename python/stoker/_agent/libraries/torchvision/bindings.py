"""torchvision's modules, and the ways to tie an operator to a function of image tensors."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.image import BAD_ARGUMENTS
from ...lazy.replay import modes_are_active
from ...lazy.storage import RECORDED_KINDS, LazyStorage, LazyView, open_storage
from ...lazy.tensor_steps import as_kind
from ...patching import Function, replace, wrap
from ..declaration import Binding

V1 = "torchvision.transforms.functional"
V2 = "torchvision.transforms.v2.functional"
# What v1 and v2 both call for a Pillow image, and what v1 calls for a tensor.
ON_IMAGES = "torchvision.transforms._functional_pil"
ON_TENSORS = "torchvision.transforms._functional_tensor"


class NewTensor(NamedTuple):
    """A step that moves or mixes pixels into memory of its own. `stock` does it to a real tensor. `trial` gives a
    lookup table the class and strides that `stock` gives the image, and `key` stands for it."""

    recipe: Recipe | None
    stock: Callable[[Any], Any]
    key: Hashable
    trial: Callable[[Any], Any]

    def record(self, storage: LazyStorage, kind: type) -> Tensor | None:
        def lay_out(table: Tensor) -> Any:
            result = self.trial(table)
            result.as_subclass(Tensor).copy_(table)
            return result

        recipe = self.recipe
        outcome = recipe and min(recipe.size) > 1 and storage.table.after(self.key, kind, lay_out)
        if not recipe or not outcome or outcome.same_memory or outcome.kind not in RECORDED_KINDS:
            return None
        replay = (storage.replay, as_kind, (kind, self.stock))
        return LazyStorage(recipe, outcome.table, (), replay, storage.origin, storage.fetch).tensor(outcome.kind)


class Slice(NamedTuple):
    """A step that gives a view: `recipe` is the part of the image from this corner."""

    recipe: Recipe | None
    top: int
    left: int

    def record(self, storage: LazyStorage, kind: type) -> Tensor | None:
        if self.recipe is None or min(self.recipe.size) < 2 or storage.base is not None:
            return None
        # A view is an inference tensor only if its base is.
        if storage.inference != torch.is_inference_mode_enabled():
            return None
        return LazyView(storage, self.recipe, self.top, self.left).tensor(kind)


# It takes the stock function, the image's recipe and lookup table, and the call's other arguments. None refuses them.
Bind = Callable[..., NewTensor | Slice | None]

# By the name of a function of v2 and the class of tensor: the operators that may take a call.
_operators: dict[tuple[str, type], list[tuple[str, Bind]]] = {}


def geometry_kernel(name: str, bind: Bind) -> Binding:
    """A function of v2, on image tensors. Of several operators for one function, the first that binds a call has it."""

    def install(module: Any, operator: str) -> None:
        kernels = module._utils._KERNEL_REGISTRY[getattr(module, name)]
        for kind in RECORDED_KINDS:
            if (name, kind) not in _operators:
                _operators[name, kind] = []
                kernels[kind] = wrap(kernels[kind], _geometry_hook(kernels[kind], kind, _operators[name, kind]))
            _operators[name, kind].append((operator, bind))

    return Binding(V2, install)


def geometry_function(name: str, bind: Bind) -> Binding:
    """A function of v1, on plain tensors."""

    def install(module: Any, operator: str) -> None:
        replace(module, name, lambda stock: _geometry_hook(stock, Tensor, [(operator, bind)]))

    return Binding(V1, install)


def _geometry_hook(stock: Function, kind: type, operators: list[tuple[str, Bind]]) -> Function:
    def record(image: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor | None:
        storage = open_storage(image)
        if storage is None or storage.patches or image._stoker_kind is not kind:
            return None
        for operator, bind in operators:
            try:
                step = bind(stock, storage.recipe, storage.table, *arguments, **keywords)
            except BAD_ARGUMENTS:
                continue
            if step is not None and storage.fetch.variant(operator):
                if (result := step.record(storage, kind)) is not None:
                    storage.note_step(operator)
                return result
        return None

    def hook(*arguments: Any, **keywords: Any) -> Any:
        if arguments and hasattr(arguments[0], "_stoker_storage") and current.fetch and not modes_are_active():
            with current.fetch.lock:
                if (result := record(arguments[0], arguments[1:], keywords)) is not None:
                    return result
        return stock(*arguments, **keywords)

    return hook


def kernel(name: str, make_hook: Callable[[Function], Function]) -> Binding:
    """Replaces the kernels that a function of v2 has for image tensors."""

    def install(module: Any, _: str) -> None:
        kernels = module._utils._KERNEL_REGISTRY[getattr(module, name)]
        for kind in RECORDED_KINDS:
            kernels[kind] = wrap(kernels[kind], make_hook(kernels[kind]))

    return Binding(V2, install)
