"""The first and the last step of every image processor, in both back ends.

With torchvision's, an image becomes a recorded tensor, and torchvision's own operators record the rest. With Pillow's,
it becomes a proxy for the length of the call, if the processor runs only the library's own code.
"""

import sys
import threading
from collections import UserDict
from typing import Any

import numpy as np
import torch

from ...lazy.array import RecordedArray
from ...lazy.array_proxy import NEED_ARRAYS, ArrayProxy, is_proxy, real
from ...lazy.fetch import Fetch, current
from ...lazy.replay import modes_are_active
from ...patching import Function
from ..declaration import Operator, Probe, declare, hook
from ..opencv import arrays  # noqa: F401
from . import numpy_steps, tensor_steps
from .own_code import BACKENDS, CODE
from .patches import hook_patchify
from .pillow_images import recorded_image
from .pixel_mask import hook_pad

_TENSORS, _ARRAYS = tensor_steps.TENSORS, "Hugging Face's Pil processors"
# The method that takes the images through every step.
_STEPS = "_preprocess_image_like_inputs"
_NEED_ARRAYS = (*NEED_ARRAYS, "as_tensor", "cv2", "from_numpy", "tensor")


class _Thread(threading.local):
    # The processor that may be given proxies.
    processor: Any = None


_thread = _Thread()


def _as_rgb(processor: Any, image: Any, converts: Any, backend: str) -> RecordedArray | None:
    """A Pillow image as the back end's own `process_image` converts it, unless it has any transparency."""
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not isinstance(image, pillow.Image) or image.mode not in ("RGB", "L" if converts else "RGB"):
        return None
    if converts and type(processor).convert_to_rgb is not getattr(sys.modules[BACKENDS], backend).convert_to_rgb:
        return None
    # Loading may raise, as it would in stock, and may add to `info`.
    image.load()
    if image.info.get("transparency") is not None or min(image.size) < 2:
        return None
    return recorded_image(image if image.mode == "RGB" else image.convert("RGB"))


def _hook_tensors(stock: Function) -> Function:
    def record(processor: Any, image: Any, do_convert_rgb: Any, layout: Any, fetch: Fetch) -> RecordedArray | None:
        if "convert_to_rgb" in vars(processor) or not CODE.is_all_that_runs(None, stock) or not fetch.variant(_TENSORS):
            return None
        if type(image) is not np.ndarray:
            return _as_rgb(processor, image, do_convert_rgb, "TorchvisionBackend")
        # Any other is ambiguous, or torch would refuse it, warn of it or share its memory.
        is_plain = image.ndim == 3 and image.shape[2] == 3 and min(image.shape[:2]) > 4
        if not (is_plain and image.flags.c_contiguous and image.flags.writeable and layout in (None, "channels_last")):
            return None
        if type(processor).convert_to_rgb is not sys.modules[BACKENDS].TorchvisionBackend.convert_to_rgb:
            return None
        return ArrayProxy.over(image, _TENSORS).snapshot()

    def process_image(
        self: Any, image: Any, do_convert_rgb: Any = None, input_data_format: Any = None, *more: Any, **keywords: Any
    ) -> Any:
        fetch = current.fetch
        if fetch is not None and not more and keywords.get("device") in (None, "cpu"):
            recorded = record(self, image, do_convert_rgb, input_data_format, fetch)
            if recorded is not None:
                return recorded.tensor(is_planar=True)
        return stock(self, image, do_convert_rgb, input_data_format, *more, **keywords)

    return process_image


def _hook_arrays(stock: Function) -> Function:
    def process_image(self: Any, image: Any, do_convert_rgb: Any = None, *more: Any, **keywords: Any) -> Any:
        if _thread.processor is not self:
            return stock(self, real(image), do_convert_rgb, *more, **keywords)
        recorded = _as_rgb(self, image, do_convert_rgb, "PilBackend")
        if recorded is not None:
            return ArrayProxy.of(recorded).transpose(2, 0, 1)
        array = stock(self, real(image), do_convert_rgb, *more, **keywords)
        is_rgb = type(array) is np.ndarray and array.dtype == np.uint8 and array.ndim == 3 and len(array) == 3
        return ArrayProxy.over(array, _ARRAYS, channels_first=True) if is_rgb else array

    return process_image


def _hook_preprocess(stock: Function) -> Function:
    def preprocess(self: Any, *arguments: Any, **keywords: Any) -> Any:
        fetch, backends, outer = current.fetch, sys.modules.get(BACKENDS), _thread.processor
        if fetch is None or backends is None:
            return stock(self, *arguments, **keywords)
        hook_patchify(type(self))
        if not isinstance(self, backends.PilBackend):
            hook_pad(type(self))
            return stock(self, *arguments, **keywords)
        is_ours = fetch.timing[_ARRAYS].is_ours and CODE.is_all_that_runs(self, _STEPS, _NEED_ARRAYS)
        if not (is_ours and fetch.variant(_ARRAYS)):
            return stock(self, *arguments, **keywords)
        try:
            _thread.processor = self
            return _with_arrays(stock(self, *arguments, **keywords))
        finally:
            _thread.processor = outer

    return preprocess


def _with_arrays(value: Any) -> Any:
    """Replaces the proxies in a result."""
    if isinstance(value, dict | UserDict):
        for key, item in list(value.items()):
            if (plain := _with_arrays(item)) is not item:
                value[key] = plain
    elif type(value) is list:
        value[:] = map(_with_arrays, value)
    return tuple(map(_with_arrays, value)) if type(value) is tuple else real(value) if is_proxy(value) else value


def _stacked(images: Any) -> torch.Tensor | None:
    """What a list of arrays becomes with `return_tensors="pt"`, but computed straight into the batch."""
    if type(images) is not list or not images or not all(type(it) in (ArrayProxy, np.ndarray) for it in images):
        return None
    if len({(it.shape, it.dtype) for it in images}) > 1 or min(images[0].shape, default=0) < 2:
        return None
    if images[0].dtype not in (np.uint8, np.int64, np.float32):
        return None
    tensors = []
    for image in images:
        if type(image) is ArrayProxy and image.channels_first and not image.is_real():
            tensors.append(image.recorded().tensor(is_planar=True))
        elif (array := real(image)).flags.c_contiguous and array.flags.writeable and array.flags.aligned:
            tensors.append(torch.from_numpy(array))
        else:
            return None
    return torch.stack(tensors)


def _hook_conversion(stock: Function) -> Function:
    def convert_to_tensors(self: Any, tensor_type: Any = None, *more: Any, **keywords: Any) -> Any:
        if _thread.processor is not None and tensor_type is not None:
            skips = more or keywords or getattr(self, "skip_tensor_conversion", None)
            for key, value in list(self.items()) if tensor_type == "pt" and not skips else ():
                if not modes_are_active() and (batch := _stacked(value)) is not None:
                    self[key] = batch
            _with_arrays(self)
        return stock(self, tensor_type, *more, **keywords)

    return convert_to_tensors


def _probe(backend: str) -> Probe:
    def probe(image: Any) -> list[Any]:
        results = []
        for resample, size, crops in (2, {"height": 24, "width": 30}, False), (3, {"shortest_edge": 26}, True):
            processor = getattr(sys.modules[BACKENDS], backend)(
                **dict.fromkeys(("do_convert_rgb", "do_resize", "do_rescale", "do_normalize", "do_pad"), True),
                resample=resample,
                size=size,
                do_center_crop=crops,
                crop_size=21,
                image_mean=[0.4, 0.5, 0.3],
                image_std=[0.2, 0.3, 0.27],
                pad_size={"height": 27, "width": 30},
            )
            batch = processor([image, image.rotate(180)], return_tensors="pt")["pixel_values"]
            results += [batch.numpy(), np.asarray(processor(image, do_pad=False)["pixel_values"][0])]
        return [(array.tobytes(), array.shape, array.strides, array.dtype.name) for array in results]

    return probe


declare(
    Operator(
        _TENSORS,
        takes="array",
        covers="Each image processor of the torchvision back end, as far as its steps on tensors are native",
        refuses="Images with transparency, and gray ones that stay gray; a `device` other than the CPU",
        native=[],
        bindings=[hook(BACKENDS, "TorchvisionBackend.process_image", _hook_tensors), *tensor_steps.BINDINGS],
        probe=_probe("TorchvisionBackend"),
    )
)
declare(
    Operator(
        _ARRAYS,
        takes="array",
        covers="`resize`, `center_crop`, `rescale`, `normalize` and `pad`, in each image processor of the Pil back end",
        refuses="A subclass or a patch that changes one of those steps; a processor that passes its arrays to torch",
        native=[],
        bindings=[
            hook(BACKENDS, "PilBackend.process_image", _hook_arrays),
            hook("transformers.image_processing_utils", "BaseImageProcessor.preprocess", _hook_preprocess),
            hook("transformers.feature_extraction_utils", "BatchFeature.convert_to_tensors", _hook_conversion),
            *numpy_steps.BINDINGS,
        ],
        probe=_probe("PilBackend"),
    )
)
