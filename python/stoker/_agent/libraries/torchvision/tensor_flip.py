import sys
from typing import Any

import torch
from PIL import Image

from ...._native import Step
from ...lazy.adoption import Form
from ...lazy.tensor_plans import NewTensor
from ...patching import Function
from ..declaration import Operator, declare
from .bindings import V1, V2, image_kernel, probe_tensors, torch_functions

# By the dimensions that are reversed.
_STEPS = {
    (-1,): (Step("transpose", Image.Transpose.FLIP_LEFT_RIGHT),),
    (-2,): (Step("transpose", Image.Transpose.FLIP_TOP_BOTTOM),),
    (-2, -1): (Step("transpose", Image.Transpose.ROTATE_180),),
}


def _flip(stock: Function, form: Form, *each: Any, dims: Any = None) -> NewTensor | None:
    given = (each[0] if len(each) == 1 and type(each[0]) is not int else each) if dims is None else dims
    axes = tuple(sorted(range(-len(form.shape), 0)[axis] for axis in given))
    return NewTensor(_STEPS[axes], lambda sample: stock(sample, axes), axes)


def _probe(image: Any) -> list[Any]:
    modules = filter(None, map(sys.modules.get, (V1, V2)))
    flips = [flip for module in modules for flip in (module.hflip, module.vflip)]
    return [flip(tensor) for flip in (*flips, lambda it: it.flip(2, 1)) for tensor in probe_tensors(image)]


declare(
    Operator(
        "tensor flip",
        takes="tensor",
        covers="Flips, and torch's `flip` of rows or columns",
        refuses="",
        native=["transpose"],
        bindings=[
            torch_functions(_flip, torch.Tensor.flip, torch.flip),
            image_kernel("horizontal_flip", lambda stock, _: NewTensor(_STEPS[-1,], stock)),
            image_kernel("vertical_flip", lambda stock, _: NewTensor(_STEPS[-2,], stock)),
        ],
        probe=_probe,
    )
)
