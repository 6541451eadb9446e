"""Pointwise steps on tensors. They run in torch on a lookup table, so there is no kernel to match."""

import sys
from typing import Any

from ...lazy.tensor_steps import record_call
from ...patching import Function
from ..declaration import Operator, declare, hook
from .bindings import ON_TENSORS, V1, V2, kernel


def _hook(stock: Function) -> Function:
    def recording(*arguments: Any, **keywords: Any) -> Any:
        if arguments and hasattr(arguments[0], "_stoker_storage"):
            result = record_call(stock, arguments, keywords)
            if result is not None:
                return result
        return stock(*arguments, **keywords)

    return recording


def float_tensors(image: Any) -> list[tuple[Any, Any, bool]]:
    """Each imported version of the functions, with each kind of its float tensors, and whether to work in place."""
    v1, v2 = sys.modules[V1], sys.modules.get(V2)
    cases = [(v1, v1.to_tensor(image), False), (v1, v1.convert_image_dtype(v1.pil_to_tensor(image)), True)]
    if v2 is not None:
        cases += [(v2, v2.to_dtype(v2.to_image(image), scale=True), inplace) for inplace in (False, True)]
    return cases


def _probe(image: Any) -> list[Any]:
    mean, deviation = [0.485, 0.456, 0.406][: len(image.mode)], [0.229, 0.224, 0.2][: len(image.mode)]
    return [module.normalize(tensor, mean, deviation, inplace) * 2 for module, tensor, inplace in float_tensors(image)]


declare(
    Operator(
        "normalize",
        takes="tensor",
        covers="`Normalize`, `ToDtype`, `ConvertImageDtype`, and `+ - * /` by a number or by one for each channel",
        refuses="Any of them after erasing",
        native=["cast"],
        bindings=[
            hook(ON_TENSORS, "normalize", _hook),
            hook(ON_TENSORS, "convert_image_dtype", _hook),
            kernel("normalize", _hook),
            kernel("to_dtype", _hook),
        ],
        probe=_probe,
    )
)
