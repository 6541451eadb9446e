"""Pointwise steps on tensors. They run in torch on a lookup table, so there is no kernel to match. Only floats that a
table can't stand for, as after a resize, take native arithmetic."""

import functools
import sys
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ...._native import Step
from ...lazy.adoption import Form, is_candidate
from ...lazy.fetch import current
from ...lazy.tensor_plans import Bind, NewTensor, record
from ...lazy.tensor_steps import record_call
from ...patching import Function
from ..declaration import Operator, declare, hook
from .bindings import ON_TENSORS, V1, V2, kernel, probe_tensors, torch_functions

_ARITHMETIC = {
    "add": ("add", "add_", "__add__", "__iadd__", "__radd__"),
    "sub": ("sub", "sub_", "__sub__", "__isub__"),
    "mul": ("mul", "mul_", "__mul__", "__imul__", "__rmul__"),
    "div": ("div", "div_", "__truediv__", "__itruediv__"),
}


def pointwise(stock: Function, on_floats: Bind | None = None) -> Function:
    def recording(*arguments: Any, **keywords: Any) -> Any:
        if not is_compiling() and current.fetch is not None and arguments and is_candidate(arguments[0]):
            result = record_call(stock, arguments, keywords)
            if result is None and on_floats is not None:
                result = record("float arithmetic", on_floats, stock, arguments, keywords)
            if result is not None:
                return result
        return stock(*arguments, **keywords)

    return recording


def _numbers(values: Any, shapes: list[tuple[int, ...]]) -> list[float]:
    """Raises TypeError unless they are Python's numbers, or floats in one of these shapes."""
    if type(values) is Tensor and values.dtype == torch.float32 and values.shape in shapes:
        if values.is_cpu and not values.requires_grad:
            return values.flatten().tolist()
    elif type(values) in (list, tuple) and (len(values),) in shapes and {*map(type, values)} <= {int, float}:
        return list(values)
    raise TypeError


def _normalize(stock: Function, form: Form, mean: Any, std: Any, inplace: Any = False) -> NewTensor | None:
    if form.table.is_lookup:
        return None
    shapes: list[tuple[int, ...]] = [(1,), (form.channels,)]
    steps = [Step("arithmetic", "sub", _numbers(mean, shapes)), Step("arithmetic", "div", _numbers(std, shapes))]
    ones = [1.0] * len(mean), [1.0] * len(std)
    return NewTensor(steps, lambda sample: stock(sample, *ones, inplace), (inplace, len(mean), len(std)), "floats")


def _arithmetic(name: str, stock: Function, form: Form, other: Any, /) -> NewTensor | None:
    if form.table.is_lookup:
        return None
    if type(other) in (int, float):
        numbers, one, key = [other], 1.0, None
    else:
        shapes = [(), (1,), (form.channels, 1, 1), *([(1, form.channels, 1, 1)] if len(form.shape) > 3 else [])]
        numbers, one = _numbers(other if type(other) is Tensor else None, shapes), other.clone()
        key = (other.shape, other.stride())
    is_positive = form.table.is_positive and name != "sub" and all(1e-6 < number < 1e6 for number in numbers)
    steps = [Step("arithmetic", name, numbers)]
    return NewTensor(steps, lambda sample: stock(sample, one), key, "positive floats" if is_positive else "floats")


def _copy(stock: Function, form: Form, *arguments: Any) -> NewTensor | None:
    is_same = not form.table.is_lookup and all(it is torch.float32 for it in arguments)
    return NewTensor((), lambda sample: stock(sample, *arguments), arguments) if is_same else None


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


def _probe_floats(image: Any) -> list[Any]:
    """Erasing leaves values that no table has."""
    v1, v2, count = sys.modules[V1], sys.modules.get(V2), len(image.mode)
    mean, deviation, results = [0.485, 0.456, 0.406][:count], [0.229, 0.224, 0.2][:count], []
    for tensor in probe_tensors(image, floats=True):
        erased = v1.erase(tensor, 1, 2, 3, 4, torch.full((1, 1, 1), 0.3))
        results += [(erased * 255 + 0.1) / 3 - torch.tensor(mean).view(-1, 1, 1), (erased / 7).contiguous()]
        results += [module.normalize(erased, mean, deviation) for module in (v1, v2) if module]
    return results


_NORMALIZE = functools.partial(pointwise, on_floats=_normalize)

declare(
    Operator(
        "normalize",
        takes="tensor",
        covers="`Normalize`, `ToDtype`, `ConvertImageDtype`, and `+ - * /` by a number or by one for each channel",
        refuses="",
        native=["cast"],
        bindings=[
            hook(ON_TENSORS, "normalize", _NORMALIZE),
            hook(ON_TENSORS, "convert_image_dtype", pointwise),
            kernel("normalize", _NORMALIZE),
            kernel("to_dtype", pointwise),
        ],
        probe=_probe,
    )
)
declare(
    Operator(
        "float arithmetic",
        takes="tensor",
        covers="`Normalize` and `+ - * /` of `float32` that has been resized, warped or erased",
        refuses="A change of dtype after those steps",
        native=["arithmetic", "float_interleave"],
        bindings=[
            torch_functions(_copy, Tensor.contiguous, Tensor.clone, Tensor.float, Tensor.to),
            *(
                torch_functions(functools.partial(_arithmetic, name), *(getattr(Tensor, it) for it in methods))
                for name, methods in _ARITHMETIC.items()
            ),
        ],
        probe=_probe_floats,
    )
)
