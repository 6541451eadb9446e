"""Remembers the frames that a `VideoDecoder` decodes, and what it learns by scanning its file."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ...patching import Function, replace
from ...pure.calls import Call, place_of_caller
from ...pure.frames import Clip, Decoder, Fields
from ...pure.library import Refused
from ...pure.readers import Opening
from ..declaration import Binding
from ..pure_call import PureCall, bound, declare_pure, reader
from ..recordings import video_file
from ._library import TORCHCODEC

_MODULE = "torchcodec.decoders._video_decoder"


def _bind_opening(source: Any, **others: Any) -> tuple[Any, dict[str, Any]] | None:
    is_on_cpu = str(others.get("device")) in ("None", "cpu")
    is_usual = others.get("output_dtype", torch.uint8) is torch.uint8 and others.get("custom_frame_mappings") is None
    return (source, others) if is_on_cpu and is_usual else None


def _open(opening: Opening) -> tuple[Any, list[int]]:
    decoder = opening.open_again()
    is_exact = opening.settings.get("seek_mode", "exact") == "exact"
    return decoder, (decoder if is_exact else opening.open_again(seek_mode="exact"))._get_key_frame_indices().tolist()


def _read(decoder: Any, indices: list[int]) -> Any:
    frames, metadata = decoder.get_frames_at(indices), decoder.metadata
    # Without a scan an index stands for a time. If that is within a frame, what is found depends on the last read.
    if metadata.num_frames_from_content is None:
        starts = np.array(indices) / metadata.average_fps
        if np.abs(frames.pts_seconds.numpy() - starts).max() > 1e-9:
            raise Refused("its frames are not evenly spaced")
    return frames


def _fields_of(frames: Any) -> Fields:
    pixels = frames.data.numpy()
    pixels = pixels if pixels.strides[3] == 1 else pixels.transpose(0, 2, 3, 1)
    return pixels, frames.pts_seconds.numpy(), frames.duration_seconds.numpy()


def _allocate(opening: Opening, count: int, lengths: list[list[int]]) -> tuple[Any, Fields]:
    pixels = torch.empty((count, *lengths[0]), dtype=torch.uint8)
    if opening.settings.get("dimension_order", "NCHW") == "NCHW":
        pixels = pixels.permute(0, 3, 1, 2)
    times = (torch.empty(count, dtype=torch.float64) for _ in range(2))
    frames = sys.modules[_MODULE].FrameBatch(pixels, *times)
    return frames, _fields_of(frames)


_DECODER = Decoder(_open, _read, _fields_of, _allocate)


def _in_range(self: Any, start: Any, stop: Any, step: Any = 1) -> Any:
    return range(len(self))[start:stop:step] if step > 0 else None


def _install(module: Any, name: str) -> None:
    owner = module.VideoDecoder
    call = Call(name, TORCHCODEC, owner, owner.get_frames_at, owner.get_frames_in_range)

    def hook_of(bind: Function) -> Callable[[Function], Function]:
        def make_hook(stock: Function) -> Function:
            def hook(self: Any, *arguments: Any, **keywords: Any) -> Any:
                clip = Clip.of(call, _DECODER, self, lambda: bound(bind, (self, *arguments), keywords))
                if clip is None:
                    return stock(self, *arguments, **keywords)
                return clip.remembered(place_of_caller(), lambda: stock(self, *arguments, **keywords))

            return hook

        return make_hook

    def hook_indexing(stock: Function) -> Function:
        def hook(self: Any, key: Any) -> Any:
            if type(key) is slice and type(self).get_frames_in_range is in_range:
                clip = Clip.of(call, _DECODER, self, lambda: bound(_in_range, (self, *key.indices(len(self))), {}))
                if clip is not None:
                    whole = in_range.__wrapped__
                    return clip.remembered(place_of_caller(), lambda: whole(self, *key.indices(len(self)))).data
            return stock(self, key)

        return hook

    replace(owner, "get_frames_at", hook_of(lambda self, indices: indices))
    replace(owner, "get_frames_in_range", hook_of(_in_range))
    in_range = owner.get_frames_in_range
    replace(owner, "__getitem__", hook_indexing)


def _probe(folder: str) -> Callable[[], Any]:
    decoder, path = importlib.import_module("torchcodec.decoders").VideoDecoder, video_file(folder)
    return lambda: (
        decoder(path).get_frames_at([7, 2, 2, -1]),
        decoder(path, dimension_order="NHWC").get_frames_in_range(1, 9, 3),
        decoder(path)[3:5],
        vars(decoder(path).metadata),
    )


declare_pure(
    PureCall(
        "torchcodec's video",
        covers="Opening a `VideoDecoder` on a path or on bytes; its `get_frames_at`, `get_frames_in_range` and slices",
        refuses="Single frames, frames by their times, `transforms`, other types than `uint8`, frames over 1 MiB",
        bindings=[reader(TORCHCODEC, _MODULE, "VideoDecoder", _bind_opening, "_decoder"), Binding(_MODULE, _install)],
        probe=_probe,
    )
)
