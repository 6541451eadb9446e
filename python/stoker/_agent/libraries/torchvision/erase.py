import contextlib
from typing import Any

import torch

from ...lazy.tensor_steps import record_patch
from ...patching import Function
from ..declaration import Operator, declare, hook
from .bindings import ON_TENSORS, kernel
from .normalize import float_tensors


def _hook(stock: Function) -> Function:
    def record(tensor: Any, i: Any, j: Any, h: Any, w: Any, v: Any, inplace: Any = False) -> Any:
        return record_patch(tensor, stock, (i, j, h, w), v, inplace) if type(inplace) is bool else None

    def recording(*arguments: Any, **keywords: Any) -> Any:
        result = None
        if arguments and hasattr(arguments[0], "_stoker_storage"):
            with contextlib.suppress(TypeError):
                result = record(*arguments, **keywords)
        return stock(*arguments, **keywords) if result is None else result

    return recording


def _probe(image: Any) -> list[Any]:
    values = torch.arange(len(image.mode) * 35, dtype=torch.float32).view(-1, 5, 7)
    return [
        module.erase(module.erase(tensor, 3, 4, 5, 7, values, inplace), 6, 9, 20, 2, values[:1, 1:2, :1])
        for module, tensor, inplace in float_tensors(image)
    ]


declare(
    Operator(
        "erase",
        takes="tensor",
        covers="`RandomErasing`, torchvision's and timm's",
        refuses="A box that reaches past the edges",
        native=["erase"],
        bindings=[hook(ON_TENSORS, "erase", _hook), kernel("erase", _hook)],
        probe=_probe,
    )
)
