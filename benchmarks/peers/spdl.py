"""SPDL: threads, which run FFmpeg where it can do the work."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import spdl.io
import torch
import workloads as w
from spdl.pipeline import PipelineBuilder

from . import in_python


def _run(samples: in_python.Samples) -> Any:
    def epoch() -> Iterator[Any]:
        builder = PipelineBuilder().add_source(samples.order()).aggregate(samples.batch)
        builder = builder.pipe(
            lambda indexes: [samples.collate([samples[it] for it in indexes])], concurrency=w.THREADS
        )
        pipeline = builder.add_sink(2).build(num_threads=w.THREADS, max_failures=0)
        with pipeline.auto_stop():
            yield from pipeline

    return w.Epochs(epoch)


def load(folder: str, work: str) -> Any:
    return _run(getattr(in_python, work)(folder))


def imagenet(folder: str) -> Any:
    """The crop, resize and flip are in FFmpeg's filter graph, and normalization is done a batch at a time."""
    mean, std = torch.tensor(w.MEAN_255).view(3, 1, 1), torch.tensor(w.STD_255).view(3, 1, 1)

    def decode(path: str) -> Any:
        # The same distribution of areas as torchvision's, given that it redraws a crop that doesn't fit.
        area, ratio = random.uniform(0.08, 0.78), math.exp(random.uniform(-0.288, 0.288))
        width, height = f"min(iw\\,sqrt(iw*ih*{area * ratio}))", f"min(ih\\,sqrt(iw*ih*{area / ratio}))"
        crop = f"crop={width}:{height}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
        filters = f"{crop},scale=224:224:flags=bilinear,{'hflip,' * random.randrange(2)}format=rgb24"
        return spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=filters)

    def collate(frames: list[Any]) -> Any:
        pixels = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return pixels.to(torch.float32, memory_format=torch.contiguous_format).sub_(mean).div_(std)

    return _run(in_python.Samples(w.files(folder), decode, collate=collate))


def speech(folder: str) -> Any:
    """FFmpeg decodes and resamples."""
    steps, filters = in_python.spectrum(), spdl.io.get_audio_filter_desc(sample_rate=8000, sample_fmt="fltp")

    def decode(path: str) -> Any:
        return steps(spdl.io.to_torch(spdl.io.load_audio(path, filter_desc=filters)))

    return _run(replace(in_python.speech(folder), function=decode))
