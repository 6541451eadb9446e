"""v2's colour steps on tensors."""

import functools
import operator
import sys
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ...._native import Recipe, Step
from ...lazy.adoption import Form
from ...lazy.fetch import current
from ...lazy.lookup_table import bytes_of, constant, ramp
from ...lazy.tensor_plans import Bind, NewTensor, own_values
from ...patching import Function
from ..declaration import Binding, Operator, Probe, declare
from .bindings import (
    V2,
    computed,
    computes_as_usual,
    image_kernel,
    is_whole_image,
    precision,
    probe_tensors,
    recording,
    replace_image_kernel,
)
from .normalize import pointwise

# Of single precision. Sums of whole numbers below it are exact in any order.
_LARGEST_EXACT = 1 << 24


def _plan(form: Form, step: Step, trial: Function, *, floats: bool = True) -> NewTensor | None:
    """Negative floats are refused, since torch's own loops disagree on the sign of a zero that they clamp."""
    holds = own_values(form)
    takes = holds == "bytes" or (floats and holds == "positive floats")
    return (
        NewTensor([step], trial, None, holds)
        if holds and takes and is_whole_image(form) and computes_as_usual()
        else None
    )


def _with_factor(stock: Function, form: Form, name: str, factor: Any, *, floats: bool = True) -> NewTensor | None:
    # Bytes that are multiplied by an `int` wrap around.
    if not isinstance(factor, float):
        return None
    return _plan(form, Step(name, factor), lambda sample: stock(sample, 0.25), floats=floats)


def _brightness(stock: Function, form: Form, brightness_factor: Any) -> NewTensor | None:
    return _with_factor(stock, form, "torch_brightness", brightness_factor)


def _saturation(stock: Function, form: Form, saturation_factor: Any) -> NewTensor | None:
    return _with_factor(stock, form, "torch_saturation", saturation_factor) if form.channels == 3 else None


def _hue(stock: Function, form: Form, hue_factor: Any) -> NewTensor | None:
    return _with_factor(stock, form, "torch_hue", hue_factor) if form.channels == 3 else None


def _sharpness(stock: Function, form: Form, sharpness_factor: Any) -> NewTensor | None:
    if min(form.size) <= 2 or precision("conv") not in ("none", "ieee"):
        return None
    return _with_factor(stock, form, "torch_sharpness", sharpness_factor, floats=False)


def _contrast(stock: Function, form: Form, contrast_factor: Any) -> NewTensor | None:
    is_bytes = form.table.dtype == torch.uint8
    if not is_bytes or 255 * form.shape[-1] * form.shape[-2] >= _LARGEST_EXACT:
        is_one_run = form.table.is_row_major and (is_bytes or form.channels == 3) and _frames_are_outermost(form)
        if not is_one_run or torch.get_num_threads() > 1 or not _sums_in_order():
            return None
    return _with_factor(stock, form, "torch_contrast", contrast_factor)


def _frames_are_outermost(form: Form) -> bool:
    return all(
        length == 1 or stride > form.strides[-2] for length, stride in zip(form.shape[:-3], form.strides, strict=False)
    )


@functools.cache
def _sums_in_order() -> bool:
    """Whether one thread of torch adds up a plane as the native mean does. Few pixels of a result would tell."""
    values = torch.arange(1, 257, dtype=torch.float32).reciprocal().square()
    cast, generator = Step("cast", "float32", bytes_of(values), False), torch.Generator().manual_seed(0)
    for height, width in (*((31 + step, 37 + 5 * step) for step in range(24)), (227, 229), (521, 643)):
        plane = torch.randint(256, (1, height, width), generator=generator)
        mean = computed(Recipe(bytes_of(plane.byte()), (width, height), 1), cast, Step("torch_mean"))
        if mean.item() != values[plane].mean(dim=(-3, -2, -1)).item():
            return False
    return True


def _gray(stock: Function, form: Form, num_output_channels: Any = 1) -> NewTensor | None:
    if form.channels == 1:
        return _to_rgb(lambda sample: stock(sample, 3), form) if num_output_channels == 3 else None
    return _plan(form, Step("torch_gray"), stock) if num_output_channels == 1 else None


def _to_rgb(stock: Function, form: Form) -> NewTensor | None:
    step = Step("convert", 3) if form.table.is_lookup else Step("permute", (0, 0, 0))
    return NewTensor([step], stock, "RGB") if form.shape[-3] == 1 else None


def _install_gray(module: Any, name: str) -> None:
    def make_hook(stock: Function) -> Function:
        one_call = recording(name, _gray)(stock)

        def hook(image: Any, num_output_channels: Any = 1) -> Any:
            # Three channels are a view of one.
            if not is_compiling() and current.fetch and num_output_channels == 3 and image.shape[-3:-2] == (3,):
                return one_call(image).expand(image.shape)
            return one_call(image, num_output_channels)

        return hook

    replace_image_kernel(module, "rgb_to_grayscale", make_hook)


def _permute(stock: Function, form: Form, permutation: Any) -> NewTensor | None:
    is_indices = type(permutation) is Tensor and permutation.dtype == torch.int64
    order = permutation.tolist() if is_indices else permutation if type(permutation) is list else None
    if order is None or form.channels != form.shape[-3] or [*map(type, order)] != [int] * form.channels:
        return None
    holds = "the same" if form.table.repeats_every(1) else own_values(form)
    trial = functools.partial(stock, permutation=list(range(form.channels)))
    return holds and NewTensor([Step("permute", order)], trial, None, holds)


def _of_bytes(name: str) -> Bind:
    return lambda stock, form: _plan(form, Step(name), stock, floats=False)


@functools.lru_cache(maxsize=256)
def _table(
    stock: Function, channels: int, keywords: tuple[tuple[str, Any], ...], arguments: tuple[Any, ...], _key: Any
) -> Step | None:
    """None if stock gives its argument back."""
    values = ramp((channels,))
    result = stock(values, *arguments, **dict(keywords))
    return None if result is values else Step("table", bytes_of(result))


def _by_value(stock: Function, form: Form, *arguments: Any, **keywords: Any) -> NewTensor | None:
    """On bytes it is a step of the recipe, so that a random policy's many tables don't multiply those that follow."""
    numbers = (*arguments, *keywords.values())
    if not all(type(it) in (int, float) for it in numbers):
        return None
    key = (*map(constant, numbers), torch.get_default_dtype())
    step = _table(stock, form.channels, tuple(keywords.items()), arguments, key)
    if step is None:
        return None
    return NewTensor([step], lambda sample: stock(sample, *arguments, **keywords), None, "bytes")


def _pointwise_kernel(name: str) -> Binding:
    def make_hook(operator_: str, stock: Function) -> Function:
        on_bytes, on_others = recording(operator_, _by_value)(stock), pointwise(stock)
        return lambda image, *rest, **keywords: (on_bytes if image.dtype == torch.uint8 else on_others)(
            image, *rest, **keywords
        )

    return Binding(V2, lambda module, it: replace_image_kernel(module, name, functools.partial(make_hook, it)))


def _probe(*calls: tuple[Any, ...], floats: bool = False) -> Probe:
    def probe(image: Any) -> list[Any]:
        tensors = [*probe_tensors(image), *(probe_tensors(image, floats=True) if floats else ())]
        return [
            operator.methodcaller(name, tensor, *rest)(sys.modules[V2]) for name, *rest in calls for tensor in tensors
        ]

    return probe


def _declare(
    name: str, covers: str, refuses: str, native: list[str], probe: Probe, *bindings: Binding, **more: Any
) -> None:
    declare(Operator(name, "tensor", covers, refuses, native, bindings, probe, **more))


_declare(
    "tensor colour",
    "v2's `adjust_brightness`, `adjust_saturation`, `adjust_hue`, `permute_channels`, and to and from gray",
    "Floats that may be negative, as after `Normalize`",
    ["torch_brightness", "torch_saturation", "torch_hue", "torch_gray", "permute", "convert"],
    _probe(
        *(("adjust_brightness", it) for it in (0.37, 1.6)),
        *(("adjust_saturation", it) for it in (0.0, 0.41, 1.9)),
        *(("adjust_hue", it) for it in (0.0, 0.13, -0.41, 0.5)),
        *(("rgb_to_grayscale", it) for it in (1, 3)),
        ("permute_channels", [2, 0, 1]),
        floats=True,
    ),
    image_kernel("adjust_brightness", _brightness),
    image_kernel("adjust_saturation", _saturation),
    image_kernel("adjust_hue", _hue),
    image_kernel("permute_channels", _permute),
    image_kernel("grayscale_to_rgb", _to_rgb),
    Binding(V2, _install_gray),
    modes=["RGB"],
)
_declare(
    "tensor contrast",
    "v2's `adjust_contrast`",
    "Floats that may be negative; floats or over 65,000 pixels if torch has several threads",
    ["torch_contrast", "torch_mean"],
    _probe(("adjust_contrast", 0.37), ("adjust_contrast", 1.8)),
    image_kernel("adjust_contrast", _contrast),
)
_declare(
    "tensor sharpness",
    "v2's `adjust_sharpness`",
    "Other than `uint8`",
    ["torch_sharpness"],
    _probe(("adjust_sharpness", 0.1), ("adjust_sharpness", 1.7)),
    image_kernel("adjust_sharpness", _sharpness),
)


def _probe_tones(image: Any) -> list[Any]:
    v2 = sys.modules[V2]
    dim = [v2.adjust_brightness(tensor, 0.61) for tensor in probe_tensors(image)]
    by_value = _probe(("posterize", 3), ("solarize", 0.6), ("solarize", 1), ("invert",), floats=True)(image)
    return [*by_value, *map(v2.autocontrast, dim), *map(v2.equalize, dim)]


_declare(
    "tensor tones",
    "v2's `posterize`, `solarize`, `invert`, `autocontrast` and `equalize`",
    "The last two of other than `uint8`; any after a resize of floats",
    ["table", "torch_autocontrast", "equalize"],
    _probe_tones,
    *map(_pointwise_kernel, ("posterize", "solarize", "invert")),
    image_kernel("autocontrast", _of_bytes("torch_autocontrast")),
    image_kernel("equalize", _of_bytes("equalize")),
)
