"""Runs the transforms of a `Compose` over a proxy, and gives any that it doesn't know the real array."""

import random
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ...lazy.array import RecordedArray
from ...lazy.array_proxy import NEED_ARRAYS, ArrayProxy, is_proxy
from ...lazy.fetch import current
from ...patching import Function
from ..declaration import Operator, declare, hook
from . import substitutes
from .substitutes import CODE, is_called_from, substitute

AUGMENT = "ultralytics.data.augment"
_OPERATOR = "Ultralytics' transforms"
_KNOWN = (
    *("Albumentations", "CopyPaste", "CutMix", "LetterBox", "MixUp", "Mosaic", "RandomFlip", "RandomHSV"),
    *("RandomLoadText", "RandomPerspective", "Format", "DepthFormat", "SemanticFormat"),
)


def _canvas(shape: Any, fill_value: Any, dtype: Any = None) -> ArrayProxy | None:
    """The mosaic's `np.full`."""
    is_image = type(shape) is tuple and len(shape) == 3 and all(type(side) is int for side in shape)
    if is_image and dtype is np.uint8 and type(fill_value) is int and is_called_from(_apply, AUGMENT):
        return ArrayProxy.of(RecordedArray.full(shape, fill_value, _OPERATOR))
    return None


_SUBSTITUTES: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("cv2", "cv2", substitutes.OPENCV),
    ("np", "numpy", {**substitutes.NUMPY, "full": _canvas}),
    ("torch", "torch", substitutes.TORCH),
    ("random", "random", {}),
)


def _hook_compose(stock: Function) -> Function:
    def hook(self: Any, data: Any) -> Any:
        fetch, module = current.fetch, sys.modules[AUGMENT]
        if fetch is None or type(data) is not dict:
            return stock(self, data)
        is_ours = fetch.timing[_OPERATOR].is_ours and all(substitute(module, *it) for it in _SUBSTITUTES)
        if not (is_ours and CODE.is_all_that_runs(self, stock) and fetch.variant(_OPERATOR)):
            return stock(self, _with_arrays(data))
        # A transform that mixes images has a `Compose` of its own for the others.
        is_nested = is_called_from(_apply, AUGMENT)
        result = _run(self, data, module, hook)
        return result if is_nested else _with_arrays(result)

    return hook


def _run(compose: Any, data: Any, module: Any, hook: Function) -> Any:
    for transform in compose.transforms:
        kind = type(transform)
        if kind is module.Compose and kind.__call__ is hook:
            data = _run(transform, data, module, hook)
        elif type(data) is dict and _is_known(transform):
            if type(image := data.get("img")) is np.ndarray:
                data["img"] = ArrayProxy.over(image, _OPERATOR)
            data = _apply(_with_recording_compose(transform) if kind.__name__ == "Albumentations" else transform, data)
        else:
            data = transform(_with_arrays(data))
    return data


def _is_known(transform: Any) -> bool:
    return type(transform).__name__ in _KNOWN and CODE.is_all_that_runs(transform, "__call__", NEED_ARRAYS)


def _apply(transform: Any, data: Any) -> Any:
    """`is_called_from` looks for this frame."""
    try:
        return transform(data)
    except BaseException:
        _with_arrays(data)
        raise


def _with_arrays(data: Any) -> Any:
    """Replaces the proxies in a sample, in place, and in those that it is being mixed with."""
    if type(data) is dict:
        for key, value in data.items():
            if is_proxy(value):
                data[key] = value.array()
            elif key == "mix_labels" and type(value) is list:
                for other in value:
                    _with_arrays(other)
    return data


class _RecordingCompose:
    """Stands for Albumentations' `Compose`, and takes a proxy."""

    def __init__(self, compose: Any) -> None:
        self._compose = compose

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compose, name)

    def __call__(self, **data: Any) -> Any:
        from ..albumentations.compose import call_on_recorded

        proxy = data.get("image")
        # A real array may be a data set's own, and the result a view of it.
        if type(proxy) is not ArrayProxy or proxy.is_real() or proxy.channels_first:
            return self._compose(**_with_arrays(data))
        image = proxy.recorded()
        result = call_on_recorded(self._compose, _with_arrays({**data, "image": image}))
        if type(output := result.get("image")) is RecordedArray:
            is_real = output.real is not None
            result["image"] = proxy if output is image else output.real if is_real else ArrayProxy.of(output)
        return result


def _with_recording_compose(wrapper: Any) -> Any:
    """A copy of Ultralytics' wrapper, which keeps no state of its own."""
    if getattr(wrapper, "transform", None) is None:
        return wrapper
    copy = object.__new__(type(wrapper))
    vars(copy).update(vars(wrapper), transform=_RecordingCompose(wrapper.transform))
    return copy


class _Samples(list[Any]):
    """As much of a data set as the transforms that mix images need."""

    cache = "ram"

    def get_image_and_label(self, index: int) -> dict[str, Any]:
        boxes = np.array([[0.2, 0.2, 0.3, 0.3]], np.float32)
        corners = np.array([[[0.05, 0.05], [0.35, 0.1], [0.2, 0.35]]], np.float32)
        return {
            "img": self[index].copy(),
            "im_file": "",
            "ori_shape": self[index].shape[:2],
            "resized_shape": self[index].shape[:2],
            "cls": np.zeros((1, 1), np.float32),
            "instances": sys.modules[AUGMENT].Instances(boxes, corners),
        }


def _probe(image: Any) -> list[Any]:
    module, pixels = sys.modules[AUGMENT], np.asarray(image)
    samples = _Samples([pixels, pixels[::-1, 9:], pixels[5:, ::-1]])
    mosaic = module.Mosaic(samples, imgsz=64)
    before = module.Compose([mosaic, module.CopyPaste(samples, p=1.0), module.LetterBox((96, 80))])
    mixes = [kind(samples, pre_transform=before, p=1.0) for kind in (module.MixUp, module.CutMix)]
    last = [module.RandomHSV(), module.RandomFlip(1.0), module.Format()]
    chains = [before, *mixes, *last], [mosaic, module.RandomPerspective(degrees=9.0), *last]
    if not all(substitute(module, *it) for it in _SUBSTITUTES):
        raise RuntimeError("its modules have been replaced")
    # The script's generators stay as they are, also for its other threads.
    numpy = SimpleNamespace(**{**vars(np), "random": np.random.RandomState(0)})
    try:
        substitutes.thread.generators = {"random": random.Random(0), "numpy": numpy}
        results = [module.Compose(chain)(samples.get_image_and_label(0)) for chain in chains]
    finally:
        substitutes.thread.generators = None
    tensors: list[torch.Tensor] = [it[key] for it in results for key in ("img", "bboxes")]
    return [(it.numpy().tobytes(), tuple(it.shape), it.stride()) for it in tensors]


declare(
    Operator(
        _OPERATOR,
        takes="array",
        covers="`Mosaic`, `MixUp`, `CutMix`, `CopyPaste`, `RandomPerspective`, `RandomHSV`, `RandomFlip`, `LetterBox`, "
        "`Albumentations` and `Format`, in a `Compose`",
        refuses="A subclass, or a class that is patched; masks and labels",
        native=[],
        bindings=[hook(AUGMENT, "Compose.__call__", _hook_compose)],
        probe=_probe,
        modes=["RGB"],
    )
)
