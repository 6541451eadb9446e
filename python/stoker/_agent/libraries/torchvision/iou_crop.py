"""Shortens `RandomIoUCrop`'s search for a box, which makes some thirty small tensors for each of its tries.

The draws are the same. A try is dismissed in Python only if it fails by more than any rounding, and torchvision's own
`box_iou` judges the rest.
"""

import sys
from types import BuiltinFunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...lazy.fetch import current
from ...lazy.lookup_table import bytes_of
from ...lazy.replay import modes_are_active
from ...patching import Function
from ..declaration import Operator, declare, hook

_MODULE = "torchvision.transforms.v2._geometry"
_DTYPES = (torch.float32, torch.float64, torch.int64)
# Far more than single precision can change an overlap.
_MARGIN = 1e-4
_LARGEST = 1 << 20


def _hook(stock: Function) -> Function:
    def make_params(self: Any, flat_inputs: Any) -> Any:
        fetch, module = current.fetch, sys.modules[_MODULE]
        numbers = (self.min_scale, self.max_scale, self.min_aspect_ratio, self.max_aspect_ratio, *self.options)
        if fetch is None or modes_are_active() or torch.get_default_dtype() is not torch.float32:
            return stock(self, flat_inputs)
        if not {*map(type, numbers)} <= {int, float} or not self.options or not fetch.variant("IoU crop"):
            return stock(self, flat_inputs)
        if type(torch.rand) is not BuiltinFunctionType:
            return stock(self, flat_inputs)
        (height, width), boxes = module.query_size(flat_inputs), module.get_bounding_boxes(flat_inputs)
        # With these, a crop is never empty.
        fits = 2 <= min(height, width) * self.min_scale <= min(height, width) * self.max_scale < _LARGEST
        if not fits or boxes.dtype not in _DTYPES or boxes.ndim != 2 or boxes.shape[1] != 4 or not boxes.is_cpu:
            return stock(self, flat_inputs)
        corners = module.F.convert_bounding_box_format(boxes.as_subclass(Tensor), boxes.format, "XYXY")
        if not all(-_LARGEST < a <= c < _LARGEST and -_LARGEST < b <= d < _LARGEST for a, b, c, d in corners.tolist()):
            return stock(self, flat_inputs)
        return _search(self, width, height, corners, module.box_iou)

    return make_params


def _search(crop: Any, full_width: int, full_height: int, corners: Tensor, box_iou: Function) -> dict[str, Any]:
    single, pair = np.float32, torch.empty(2)
    drawn, least, span = pair.numpy(), single(crop.min_scale), single(crop.max_scale - crop.min_scale)
    centres = (0.5 * (corners[:, :2] + corners[:, 2:])).tolist()
    boxes = [(*centre, *box) for centre, box in zip(centres, corners.tolist(), strict=True)]
    while True:
        wanted = crop.options[int(torch.randint(low=0, high=len(crop.options), size=(1,)))]
        if wanted >= 1.0:
            return {}
        for _ in range(crop.trials):
            pair.uniform_()
            width = int(single(full_width) * (least + span * drawn[0]))
            height = int(single(full_height) * (least + span * drawn[1]))
            if not crop.min_aspect_ratio <= width / height <= crop.max_aspect_ratio:
                continue
            pair.uniform_()
            left, top = int(single(full_width - width) * drawn[0]), int(single(full_height - height) * drawn[1])
            right, bottom, best = left + width, top + height, -1.0
            for x, y, x1, y1, x2, y2 in boxes:
                if left < x < right and top < y < bottom:
                    shared = (min(x2, right) - max(x1, left)) * (min(y2, bottom) - max(y1, top))
                    best = max(best, shared / ((x2 - x1) * (y2 - y1) + width * height - shared))
            if best < 0 or best < wanted - _MARGIN:
                continue
            is_within = torch.tensor([left < x < right and top < y < bottom for x, y in centres])
            if best < wanted + _MARGIN:
                box = torch.tensor([[left, top, right, bottom]], dtype=corners.dtype)
                if box_iou(corners[is_within], box).max() < wanted:
                    continue
            return {"top": top, "left": left, "height": height, "width": width, "is_within_crop_area": is_within}


def _probe(image: Any) -> list[Any]:
    """It draws random numbers, and puts the generator back as it was."""
    crop, kinds = sys.modules[_MODULE].RandomIoUCrop(trials=6), sys.modules["torchvision.tv_tensors"]
    generator, results = torch.default_generator, []
    state = generator.get_state()
    try:
        generator.manual_seed(0)
        for values, format_ in (([[9.5, 20, 300.2, 250], [200, 90, 480, 370]], "XYXY"), ([[40, 30, 200, 251]], "XYWH")):
            boxes = kinds.BoundingBoxes(values, format=format_, canvas_size=(image.height, image.width))
            results += [repr(crop.make_params([image, boxes])) for _ in range(12)]
        return [(results, bytes_of(generator.get_state()))]
    finally:
        generator.set_state(state)


declare(
    Operator(
        "IoU crop",
        takes="image",
        covers="`RandomIoUCrop`'s search for a box, with less Python",
        refuses="Rotated or inverted boxes, and a default dtype other than `float32`",
        native=[],
        bindings=[hook(_MODULE, "RandomIoUCrop.make_params", _hook)],
        probe=_probe,
        modes=["L"],
        size=(500, 375),
    )
)
