"""torchvision's modules, and the ways to tie an operator to a function of image tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ...._native import Engine, Recipe, Step
from ...lazy.adoption import Form, is_candidate
from ...lazy.fetch import current
from ...lazy.storage import RECORDED_KINDS
from ...lazy.tensor import METHODS
from ...lazy.tensor_plans import Bind, record
from ...patching import Function, replace, wrap
from ..declaration import Binding

V1 = "torchvision.transforms.functional"
V2 = "torchvision.transforms.v2.functional"
# What v1 and v2 both call for a Pillow image, and what v1 calls for a tensor.
ON_IMAGES = "torchvision.transforms._functional_pil"
ON_TENSORS = "torchvision.transforms._functional_tensor"

MakeHook = Callable[[Function], Function]


def recording(operator: str, bind: Bind) -> MakeHook:
    """Hooks a function whose first argument is a tensor."""

    def make_hook(stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            if not is_compiling() and current.fetch is not None and arguments and is_candidate(arguments[0]):
                result = record(operator, bind, stock, arguments, keywords)
                if result is not None:
                    return result
            return stock(*arguments, **keywords)

        return hook

    return make_hook


def replace_image_kernel(module: Any, name: str, make_hook: MakeHook) -> None:
    """Replaces the kernel that a function of v2 has for plain tensors, wherever torchvision holds it. Its kernels for
    images, videos and masks call that one."""
    kernels, image = module._utils._KERNEL_REGISTRY[getattr(module, name)], sys.modules["torchvision.tv_tensors"].Image
    stock = kernels[Tensor]
    hook = kernels[Tensor] = wrap(stock, make_hook(stock))
    kernels[image] = module._utils._kernel_tv_tensor_wrapper(hook)
    for owner in (module, sys.modules[stock.__module__]):
        setattr(owner, stock.__name__, hook)


def image_kernel(name: str, bind: Bind) -> Binding:
    """A function of v2, on tensors of any class."""
    return Binding(V2, lambda module, operator: replace_image_kernel(module, name, recording(operator, bind)))


def tensor_function(name: str, bind: Bind) -> Binding:
    """What a function of v1 calls for a tensor."""
    return Binding(ON_TENSORS, lambda module, operator: replace(module, name, recording(operator, bind)))


def torch_functions(bind: Bind, *functions: Any) -> Binding:
    """Functions and methods of torch itself. Only a tensor that is recorded already can notice their calls."""
    return Binding(V1, lambda _, operator: METHODS.update(dict.fromkeys(functions, (operator, bind))))


def kernel(name: str, make_hook: MakeHook) -> Binding:
    """Replaces the kernel that a function of v2 has for each class of tensor that can be recorded."""

    def install(module: Any, _: str) -> None:
        kernels = module._utils._KERNEL_REGISTRY[getattr(module, name)]
        for kind in RECORDED_KINDS.keys() & kernels.keys():
            kernels[kind] = wrap(kernels[kind], make_hook(kernels[kind]))

    return Binding(V2, install)


@functools.cache
def _fuses() -> bool:
    """Whether torch's `add` rounds once with an `alpha`, in its vector loop and in what is left over."""
    factor = 1 + 2**-12
    terms = torch.full((2, 67), factor, dtype=torch.float32, device="cpu")
    return all(bool((torch.add(-1, it, alpha=factor) == 2**-11 + 2**-24).all()) for it in (terms, terms[:, ::3]))


def computes_as_usual() -> bool:
    """Whether torch computes on bytes in single precision, with fused multiply-adds, as the native kernels do."""
    return torch.get_default_dtype() is torch.float32 and not torch.is_autocast_enabled("cpu") and _fuses()


def precision(operation: str) -> str:
    """What the script lets torch's "conv" or "matmul" of floats round to on a CPU."""
    return torch._C._get_fp32_precision_getter("mkldnn", operation)


def is_whole_image(form: Form) -> bool:
    """Whether each frame has the one or three channels that colour steps take."""
    return len(form.shape) > 2 and form.channels == form.shape[-3] in (1, 3)


def computed(recipe: Recipe, *steps: Step) -> Tensor:
    """The floats that some steps make, in one row. It is for checks of torch's order of operations."""
    longer = recipe.extend(steps)
    assert longer is not None
    return torch.frombuffer(bytearray(Engine(None, None).pixels(longer, False)[0]), dtype=torch.float32)


def probe_tensors(image: Any, *, floats: bool = False) -> list[Any]:
    """The probe's image as a planar tensor and, if v2 is imported, as an interleaved `Image`."""
    v1, v2 = sys.modules[V1], sys.modules.get(V2)
    tensors = [v1.pil_to_tensor(image).contiguous(), *([v2.to_image(image)] if v2 else [])]
    return [it.float() / 255 for it in tensors] if floats else tensors
